// The usual edits. Each has a `kind`, a `name`, and `change`, which makes it in place on a manifest or a live object.
// `replaces` gives what it overwrites in an object, or GONE if the object has no place for it.
import { isDeepStrictEqual } from 'node:util';
import { stringify } from 'yaml';
import { contentOf, entriesOf, find, isJson, isMap, nameOf, withKey } from './files.js';

export const GONE = Symbol('gone');
export const COMMENT = '# Changed for this site.';

const podOf = ({ spec }) => (spec?.jobTemplate?.spec ?? spec)?.template?.spec;
const containersOf = (object) => [...(podOf(object).initContainers ?? []), ...podOf(object).containers];
const edit = (kind, name, change, replaces = () => undefined) => ({ kind, name, change, replaces });
const append = (holder, field, item) => (holder[field] = [...(holder[field] ?? []), item]);

/** At most `count` items, evenly spread, with the first and the last among them. */
function spread(items, count) {
  if (items.length <= count) return items;
  return Array.from({ length: count }, (_, index) => items[Math.round((index * (items.length - 1)) / (count - 1))]);
}

/** Docker Hub's short names have no registry written. */
function partsOf(image) {
  const [, registry = 'docker.io', path] = /^(?:([^/]*[.:][^/]*)\/)?(.*)/.exec(image);
  return { registry, path };
}

/** The container of that name, or the one that a release has renamed in its place. */
function counterpart(container, old, object) {
  const [before, now] = [old, object].map(containersOf);
  const inPlace = before.length === now.length ? now[before.indexOf(container)] : undefined;
  const isRenamed = inPlace && !before.some(({ name }) => name === inPlace.name);
  return now.find(({ name }) => name === container.name) ?? (isRenamed ? inPlace : undefined);
}

function podEdits(old) {
  const toleration = { key: 'dedicated', operator: 'Equal', value: 'site', effect: 'NoSchedule' };
  const registriesIn = (object) =>
    containersOf(old).map((container) => partsOf((counterpart(container, old, object) ?? container).image).registry);
  const mirror = (moved) => (object) => containersOf(object).forEach((it) => (it.image = moved(it.image)));
  const inPlace = (image) => `mirror.example/${partsOf(image).path}`;
  const inFront = (image) => `mirror.example/${partsOf(image).registry}/${partsOf(image).path}`;
  return [
    edit('mirror', 'in place of the registry', mirror(inPlace), registriesIn),
    edit('mirror', 'in front of the registry', mirror(inFront)),
    edit('toleration added', 'dedicated', (object) => append(podOf(object), 'tolerations', { ...toleration })),
  ];
}

const wordsOf = (container) => container?.args ?? container?.command ?? [];

/** Each flag, with its one or two words. */
const flagsOf = (container) =>
  wordsOf(container).flatMap((word, at, all) => {
    const name = /^--?[\w.-]+/.exec(word)?.[0];
    const words = all.slice(at, at + (word === name && /^[^-]/.test(all[at + 1] ?? '') ? 2 : 1));
    return name ? [{ name, at, words }] : [];
  });
const flagsNamed = (container, name) => flagsOf(container).filter((flag) => flag.name === name);

function containerEdits(container, old, next, places) {
  const on = (kind, name, change, replaces = () => undefined) =>
    edit(
      kind,
      `${container.name} ${name}`,
      (object) => change(counterpart(container, old, object), object),
      (object) => (counterpart(container, old, object) ? replaces(counterpart(container, old, object)) : GONE),
    );
  const addWords = (it, words) =>
    words.forEach((word) => append(it, it.command && !it.args ? 'command' : 'args', word));
  const addFirst = (it, words) =>
    flagsOf(it).length > 0 ? wordsOf(it).splice(flagsOf(it)[0].at, 0, ...words) : addWords(it, words);
  const limit = (it) => (it.resources = { ...it.resources, limits: { ...it.resources?.limits, memory: '3Gi' } });
  function mount(it, object) {
    append(podOf(object), 'volumes', { name: 'site-ca', configMap: { name: 'site-ca' } });
    append(it, 'volumeMounts', { name: 'site-ca', mountPath: '/etc/site-ca' });
  }

  const isIn = (it, { words }) => flagsOf(it).find((flag) => isDeepStrictEqual(flag.words, words));
  const setFlag = (flag) => (it) => {
    const { at, name, words } = isIn(it, flag);
    wordsOf(it).splice(at, words.length, ...(words.length > 1 ? [name, 'site'] : [`${name}=site`]));
  };
  const valuesOf = (flag) => (it) => flagsNamed(it, flag.name).map(({ words }) => words);

  const withValue = flagsOf(container).filter(({ name, words }) => words.at(-1) !== name);
  const newFlags = flagsOf(counterpart(container, old, next)).filter(({ name }) => !flagsNamed(container, name)[0]);
  return [
    on('memory limit', '3Gi', limit, (it) => it.resources?.limits?.memory),
    on('variable added', 'SITE', (it) => append(it, 'env', { name: 'SITE', value: 'a' })),
    on('volume added', 'site-ca', mount),
    on('flag added', '--site', (it) => addWords(it, ['--site=a'])),
    ...spread(withValue, places).map((flag) => on('flag changed', flag.name, setFlag(flag), valuesOf(flag))),
    ...newFlags.flatMap((flag) =>
      Object.entries({ first: addFirst, last: addWords }).map(([place, add]) =>
        on('flag added by both', `${flag.name} ${place}`, (it) => isIn(it, flag) || add(it, flag.words)),
      ),
    ),
  ];
}

function ruleEdits(old, next) {
  const among = (rules, rule) => rules?.find((it) => isDeepStrictEqual(it, rule));
  // Added to the changed rule, the resource could get verbs that nobody granted it. So it gets a rule of its own.
  const extend = (rule, field, word) => (object) => {
    const same = among(object.rules, rule);
    if (same) same[field].push(word);
    else append(object, 'rules', { ...structuredClone(rule), [field]: [word] });
  };
  const added = () => ({ apiGroups: ['site.example'], resources: ['widgets'], verbs: ['get', 'list'] });
  const changed = old.rules.filter((rule) => rule.resources && !among(next.rules, rule));
  return [
    edit('rule added', 'widgets', (object) => append(object, 'rules', added())),
    ...changed.map((rule) =>
      edit('resource added to a rule', `${rule.resources[0]} ${rule.verbs}`, extend(rule, 'resources', 'widgets')),
    ),
  ];
}

function otherThan(value) {
  if (typeof value === 'boolean') return !value;
  return typeof value === 'number' ? value + 7 : 'site';
}

function lineEdits(text, on, places) {
  const addLine = (it) => `${it.replace(/\n$/, '')}\n${COMMENT}${it.endsWith('\n') ? '\n' : ''}`;
  const countOf = (line) => (it) => it.split('\n').filter((other) => other === line).length;
  const lastWord = /(?<=\S[ =]+)[^\s={]+$/;
  const setWord = (line) => (it) =>
    it
      .split('\n')
      .map((other) => (other === line ? line.replace(lastWord, 'site') : other))
      .join('\n');
  const settings = text.split('\n').filter((line) => lastWord.test(line) && countOf(line)(text) === 1);
  return [
    on('line added', 'at the end', addLine),
    ...spread(settings, places).map((line) => on('line changed', line.trim(), setWord(line), countOf(line))),
  ];
}

function fileEdits(file, old, places) {
  const text = old.data[file];
  const on = (kind, name, change, replaces = () => undefined) =>
    edit(
      kind,
      `${file} ${name}`,
      ({ data }) => (data[file] = change(data[file])),
      ({ data }) => (data?.[file] === undefined ? GONE : replaces(data[file])),
    );
  if (!contentOf(text)) return text.trim().includes('\n') ? lineEdits(text, on, places) : [];

  const at = (it, address) => find(contentOf(it), address);
  const addKey = (address) => (it) => withKey(it, [...at(it, address).path, 'site'], 'a');
  const keyIn = (address) => (it) => (isMap(at(it, address)?.value) ? at(it, address).value.site : GONE);
  // As jq and yq do: the whole file is printed anew, without its comments.
  const reprint = (it) => (isJson(it) ? `${JSON.stringify(contentOf(it), null, 2)}\n` : stringify(contentOf(it)));
  const entries = entriesOf(contentOf(text));
  const maps = entries.filter(({ value }) => isMap(value));
  const scalars = entries.filter(({ value }) => typeof value !== 'object');
  const addComment = (it) => `${COMMENT}\n${it}`;
  return [
    ...spread(maps, places).map(({ address }) => on('key added', nameOf(address), addKey(address), keyIn(address))),
    ...spread(scalars, places).map(({ address, value }) =>
      on(
        'key changed',
        nameOf(address),
        (it) => withKey(it, at(it, address).path, otherThan(value)),
        (it) => at(it, address)?.value ?? GONE,
      ),
    ),
    ...maps
      .slice(0, 1)
      .map(({ address }) => on('file rewritten', 'with a key', (it) => reprint(addKey(address)(it)), keyIn(address))),
    ...(isJson(text) ? [] : [on('comment added', 'at the top', addComment)]),
  ];
}

/** The edits that apply to `old`. Some aim at what `next` changes. `places` is how many flags or keys of one value. */
export function editsOf(old, next, { places = 3 } = {}) {
  if (podOf(old)?.containers) {
    return [...podEdits(old), ...podOf(old).containers.flatMap((it) => containerEdits(it, old, next, places))];
  }
  if (old.kind === 'ConfigMap') {
    const addEntry = edit('ConfigMap entry added', 'site', (object) => (object.data = { ...object.data, site: 'a' }));
    return [addEntry, ...Object.keys(old.data ?? {}).flatMap((file) => fileEdits(file, old, places))];
  }
  return /^(Cluster)?Role$/.test(old.kind) && old.rules ? ruleEdits(old, next) : [];
}

/** A copy of the object, with the edit made. */
export function edited(object, { change }) {
  const copy = structuredClone(object);
  change(copy);
  return copy;
}
