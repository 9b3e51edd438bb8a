// Builds what the pure decisions are given: manifests, live objects with managedFields, and inventory entries.
import { readDirectives } from '../../src/bundle/directives.ts';
import { normalise } from '../../src/bundle/normalise.ts';
import { canonicalText } from '../../src/bundle/revision.ts';
import { keyOf, referenceTo } from '../../src/model/object.ts';
import { compare } from '../../src/policy/compare/compare.ts';
import { observedOf } from '../../src/policy/compare/observed.ts';
import { recordedEdits } from '../../src/policy/compare/recorded.ts';
import { decide } from '../../src/policy/decide.ts';
import { contentFingerprint } from '../../src/policy/fields/content.ts';
import { fieldSetOf, membersOf } from '../../src/policy/fields/field-set.ts';
import { parseManagedFields } from '../../src/policy/fields/ownership.ts';
import { fingerprint, isEqual, isObject } from '../../src/util/json.ts';
import { directed, SWITCH } from './objects.js';

export const BUNDLE = 'base';
export const MANAGER = 'kube-ensure/base';
export const LABEL = 'bundle.kube-ensure.io/base';
export const PRUNE = 'kube-ensure.io/prune';
export const APF_MANAGER = 'api-priority-and-fairness-config-producer-v1';

/** `directions` are `kube-ensure.io/` annotations, without the prefix. */
export function manifestOf(object, directions = {}) {
  const written = directed(object, directions);
  const body = normalise(written);
  const problems = [];
  const read = readDirectives(body, written.metadata.annotations, 'suggested', problems);
  if (problems.length > 0) throw problems[0];
  const reference = referenceTo(body);
  const digest = fingerprint(canonicalText(body, read));
  return { ...reference, ...read, key: keyOf(reference), body, source: 'a.yaml:1', fingerprint: digest };
}

// A list whose items have names is merged by name. Any other is atomic.
const isKeyed = (value) => Array.isArray(value) && value.length > 0 && value.every((item) => item?.name);
const stepOf = ({ name }) => `k:${JSON.stringify({ name })}`;

/** A JSON merge patch, except that named list items are merged too. */
export function merged(base, patch) {
  if (isKeyed(patch) && isKeyed(base)) {
    const namesake = (items, { name }) => items.find((item) => item.name === name);
    const added = patch.filter((item) => !namesake(base, item));
    return [...base.map((item) => merged(item, namesake(patch, item) ?? {})), ...added];
  }
  if (!isObject(patch)) return patch;
  const result = { ...base };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null || value === undefined) delete result[key];
    else result[key] = merged(result[key], value);
  }
  return result;
}

/** Each field that a manager can hold, as `[steps, value]`. */
function fieldsIn(value, steps) {
  if (isObject(value)) return Object.entries(value).flatMap(([key, child]) => fieldsIn(child, [...steps, `f:${key}`]));
  if (!isKeyed(value)) return [[steps, value]];
  return value.flatMap((item) => [[[...steps, stepOf(item)], {}], ...fieldsIn(item, [...steps, stepOf(item)])]);
}

function fieldsOf({ metadata: { labels = {}, annotations = {} } = {}, ...rest }) {
  const fields = fieldsIn(merged({ ...rest, metadata: { labels, annotations } }, { apiVersion: null, kind: null }), []);
  return new Map(fields.map(([steps, value]) => [steps.join('\n'), value]));
}

/** The object after a write. The writer takes the fields that it changes, and an apply shares the others that it sends. */
export function writtenBy(manager, live, patch, { operation = 'Update', subresource } = {}) {
  const object = merged(live, patch);
  const [before, after] = [fieldsOf(live), fieldsOf(object)];
  const isUnchanged = (id) => isEqual(before.get(id), after.get(id));
  const sent = [...fieldsOf(patch).keys()].filter((id) => after.has(id) && (operation === 'Apply' || !isUnchanged(id)));
  const writer = { manager, operation, ...(subresource && { subresource }) };
  const isWriter = (entry) => ['manager', 'operation', 'subresource'].every((key) => entry[key] === writer[key]);

  const entries = live.metadata.managedFields ?? [];
  const managedFields = [...entries, ...(entries.some(isWriter) ? [] : [writer])].flatMap((entry) => {
    const held = membersOf(entry.fieldsV1).map((steps) => steps.join('\n'));
    const ids = [...held.filter(isUnchanged), ...(isWriter(entry) ? sent : [])];
    const fieldsV1 = fieldSetOf(ids.map((id) => id.split('\n')));
    return ids.length > 0 ? [{ ...entry, apiVersion: live.apiVersion, fieldsType: 'FieldsV1', fieldsV1 }] : [];
  });
  return { ...object, metadata: { ...object.metadata, managedFields } };
}

export const appliedBy = (manager, live, patch) => writtenBy(manager, live, patch, { operation: 'Apply' });

export function createdBy(manager, object, options) {
  const { apiVersion, kind, metadata } = object;
  const empty = { apiVersion, kind, metadata: { name: metadata.name, uid: `uid-of-${metadata.name}` } };
  return writtenBy(manager, empty, object, options);
}

/** The object as the bundle created it. */
export function liveOf({ body, tier }, annotations = { [SWITCH]: 'true' }) {
  const marked = merged(body, { metadata: { labels: { [LABEL]: tier }, annotations } });
  return createdBy(MANAGER, marked, { operation: 'Apply' });
}

export function patchedByBundle(name, live, patch) {
  const labels = { [`bundle.kube-ensure.io/${name}`]: 'patch' };
  return appliedBy(`kube-ensure/${name}`, live, merged(patch, { metadata: { labels } }));
}

/** An undefined value removes the key. */
export const annotated = (live, annotations) => writtenBy('kubectl-annotate', live, { metadata: { annotations } });
export const labelled = (live, labels) => writtenBy('kubectl-label', live, { metadata: { labels } });

/** What the inventory holds once the server has confirmed that `live` agrees with the manifest. */
export function entryOf(manifest, live) {
  const { apiVersion, kind, namespace, name, tier, mode, ignore, prune } = manifest;
  const content = contentFingerprint(live, manifest, parseManagedFields(live, BUNDLE, manifest));
  const confirmed = { uid: live.metadata.uid, manifest: manifest.fingerprint, content };
  return { apiVersion, kind, namespace, name, tier, mode, ignore, prune, ...confirmed };
}

/** `/spec/containers/main/image` for a path in managedFields. */
export const pathOf = (steps) =>
  steps.map((step) => `/${step.startsWith('k:') ? JSON.parse(step.slice(2)).name : step.slice(2)}`).join('');

/** A patch of a workload's containers. */
export const containers = (...items) => ({ spec: { template: { spec: { containers: items } } } });

/** The decision, after an `observe` with no server. Without `isCompared`, the entry alone tells about edits. */
export function decided(manifest, live, { isCompared, base = manifest, ...rest } = {}) {
  const request = { bundleName: BUNDLE, revision: 'r', manifest, adopt: false, ...rest };
  if (!live) return decide(request);
  const observed = {
    ...observedOf(live, manifest, request),
    base: { id: base.fingerprint, body: base.body, withheld: [] },
  };
  const comparison = isCompared ? compare(observed, manifest) : undefined;
  return decide({ ...request, observed, recordedEdits: recordedEdits(observed), comparison });
}
