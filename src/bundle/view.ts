import type { Bundle, BundleObject, Contents, Manifest } from '../model/bundle.ts';

/** Adds `objects`. It holds copies, so that nothing a program does with it reaches the manifests. */
export function toBundle(contents: Contents, revision: string): Bundle {
  let objects: readonly BundleObject[] | undefined;
  const get = (): readonly BundleObject[] => (objects ??= Object.freeze(contents.manifests.map(viewOf)));
  return Object.defineProperty({ ...contents, revision }, 'objects', { get }) as Bundle;
}

function viewOf(manifest: Manifest): BundleObject {
  const { apiVersion, kind, namespace, name, tier, mode, source, namespaceSelector, body } = manifest;
  const selected = namespaceSelector === undefined ? {} : { namespaceSelector };
  return frozenCopy({ apiVersion, kind, namespace, name, tier, mode, source, ...selected, object: body });
}

function frozenCopy<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  const copy = Array.isArray(value)
    ? value.map(frozenCopy)
    : Object.fromEntries(Object.entries(value).map(([key, item]) => [key, frozenCopy(item)]));
  return Object.freeze(copy) as T;
}
