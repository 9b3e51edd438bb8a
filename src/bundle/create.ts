import type { Bundle, Tier } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { isPlainName } from '../observe/redact.ts';
import { isObject, stringifyJson, type Json, type Path } from '../util/json.ts';
import { BundleBuilder } from './builder.ts';
import { copyAsJson } from './copy.ts';
import * as limits from './limits.ts';
import { itemsOf } from './lists.ts';
import { isOverlay } from './overlay/document.ts';
import { Problem } from './problem.ts';
import { restoreApiNames } from './renamed.ts';
import { revisionOfSync } from './revision.ts';
import { readSettings, type WrittenSettings } from './settings.ts';
import { toBundle } from './view.ts';

/** The fields of a Bundle document. They override one that is among the objects. */
export interface BundleSettings {
  name: string;
  version?: string;
  namespace?: string;
  stateNamespace?: string;
  defaultTier?: Tier;
  autoupdate?: 'true' | 'merge';
  warnOnEdit?: boolean;
}

/** Makes a bundle from copies of objects that were built in code. Throws an InputError that lists every problem. */
export function createBundle(objects: Iterable<object>, settings: BundleSettings): Bundle {
  if (typeof objects !== 'object' || objects === null || !(Symbol.iterator in objects)) {
    throw new InputError('objects must be an array, or another synchronous iterable');
  }
  const builder = new BundleBuilder();
  const { problems } = builder;
  const options = checkSettings(settings, problems);
  let [index, bytes] = [0, 0];

  for (const object of objects) {
    const source = `objects[${index++}]`;
    collectProblem(source, problems, () => {
      const copy = copyAsJson(object);
      bytes += Buffer.byteLength(stringifyJson(copy));
      if (bytes > limits.MAX_BUNDLE_BYTES) throw new InputError(`${source}: ${limits.BUNDLE_TOO_LARGE}`);
      for (const [item, at] of itemsOf(copy)) {
        const place = source + accessorOf(at);
        collectProblem(place, problems, () => addItem(builder, item, place));
      }
    });
    if (problems.length > limits.MAX_PROBLEMS) throw new InputError([...problems, 'too many problems to go on']);
  }
  const contents = builder.build(options, '');
  return toBundle(contents, revisionOfSync(contents));
}

function addItem(builder: BundleBuilder, object: Json, source: string): void {
  if (!isObject(object)) throw new Problem('expected an object with apiVersion and kind');
  if (typeof object.apiVersion === 'string' && object.apiVersion.startsWith('kustomize.config.k8s.io/')) {
    throw new Problem('this is a Kustomization: pass the objects that `kustomize build` makes of it');
  }
  restoreApiNames(object);
  builder.add({
    object,
    folderTier: undefined,
    placeOf: (at = []) => source + (isOverlay(object) ? accessorOf((at as Path).slice(0, 2)) : ''),
  });
}

function checkSettings(settings: unknown, problems: string[]): WrittenSettings {
  if (!isObject(settings) || settings.name === undefined) {
    problems.push("settings: the bundle has no name: pass { name: 'my-bundle' }");
    return {};
  }
  const faults: Problem[] = [];
  const given = Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined));
  if ('metadata' in given) problems.push('settings: "metadata" is not a field: put name at the top level');
  const checked = readSettings({ apiVersion: 'kube-ensure.io/v1', kind: 'Bundle', ...given }, faults);
  for (const { message } of faults) problems.push(`settings: ${message}`);
  return checked;
}

function collectProblem(source: string, problems: string[], work: () => void): void {
  try {
    work();
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    problems.push(`${source}${accessorOf(error.at as Path)}: ${error.message}`);
  }
}

/** A path as code would write it. A key that is no plain name may be a part of a Secret's value, and is not shown. */
function accessorOf(path: Path): string {
  const textOf = (step: string | number): string => {
    if (typeof step === 'number') return `[${step}]`;
    if (!isPlainName(step)) return '[***]';
    return /^[a-z_]\w*$/i.test(step) ? `.${step}` : `["${step}"]`;
  };
  return path.map(textOf).join('');
}
