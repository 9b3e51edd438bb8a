import fs from 'node:fs';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { parseAllDocuments } from 'yaml';
import { edited, editsOf } from './edits.js';

const inOrder = new Intl.Collator('en', { numeric: true }).compare;
const idOf = ({ kind, metadata }) => `${kind}/${metadata.name}`;

function releasesIn(folder) {
  const files = fs.readdirSync(folder).filter((file) => /\.(ya?ml|json)$/.test(file));
  return files.sort(inOrder).map((file) => ({
    name: path.parse(file).name,
    objects: parseAllDocuments(fs.readFileSync(path.join(folder, file), 'utf8'))
      .map((document) => structuredClone(document.toJS()))
      .filter((object) => object?.kind),
  }));
}

/** Each object that differs between two neighbouring releases. The folder has a folder for each project. */
function upgradesIn(folder) {
  const projects = fs.readdirSync(folder).filter((name) => fs.statSync(path.join(folder, name)).isDirectory());
  return projects.sort(inOrder).flatMap((project) => {
    const releases = releasesIn(path.join(folder, project));
    return releases.slice(1).flatMap((to, index) =>
      releases[index].objects.flatMap((old) => {
        const namesakes = to.objects.filter((object) => idOf(object) === idOf(old));
        const next = namesakes.find(({ metadata }) => metadata.namespace === old.metadata.namespace) ?? namesakes[0];
        const title = `${project} ${releases[index].name} to ${to.name}, ${idOf(old)}`;
        return next && !isDeepStrictEqual(old, next) ? [{ title, old, next }] : [];
      }),
    );
  });
}

/**
 * A trial has the `old` and the `next` manifest, the `edit`, the operator's version (`ours`) and the `right` result.
 * In what is `leftOut`, the release changes what the edit replaces. No edit applies to an `unedited` upgrade.
 */
export function trialsIn(folder, options) {
  const [trials, leftOut, unedited] = [[], [], []];
  for (const upgrade of upgradesIn(folder)) {
    const { old, next } = upgrade;
    const edits = editsOf(old, next, options);
    if (edits.length === 0) unedited.push(upgrade);
    for (const edit of edits) {
      const trial = {
        title: `${upgrade.title}: ${edit.kind} (${edit.name})`,
        old,
        next,
        edit,
        ours: edited(old, edit),
      };
      if (isDeepStrictEqual(edit.replaces(old), edit.replaces(next)))
        trials.push({ ...trial, right: edited(next, edit) });
      else leftOut.push(trial);
    }
  }
  return { trials, leftOut, unedited };
}
