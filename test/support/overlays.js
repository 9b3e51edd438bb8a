import { createBundle } from '../../src/bundle/create.ts';
import { InputError } from '../../src/model/errors.ts';

export const overlay = (objects, images) => ({ apiVersion: 'kube-ensure.io/v1', kind: 'Overlay', objects, images });

/** The resulting `manifests` and the first one's `object`, or else the `problems`. */
export function load(...documents) {
  try {
    const { manifests, revision } = createBundle(documents, { name: 'x' });
    return { manifests, revision, object: manifests[0].body };
  } catch (error) {
    if (error instanceof InputError) return { problems: error.problems };
    throw error;
  }
}
