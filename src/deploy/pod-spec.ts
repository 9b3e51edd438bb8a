import { readObjects, type Found } from '../bundle/read.ts';
import { listFiles } from '../bundle/sources.ts';
import { InputError } from '../model/errors.ts';
import type { KubeObject } from '../model/object.ts';
import { OverlayFault } from '../policy/overlay/fault.ts';
import { setInto } from '../policy/overlay/set.ts';
import { checkFields } from '../policy/overlay/typos.ts';
import type { JsonObject } from '../util/json.ts';
import { formatPointer } from '../util/pointer.ts';

/** `--pod-spec`: a partial pod spec, which is merged in as an Overlay's `set` is. */

const WRAPPERS = ['apiVersion', 'kind', 'metadata', 'spec', 'template'];

export async function readPodSpec(file: string): Promise<Found> {
  const listing = listFiles([file]);
  const { problems } = listing;
  const all: Found[] = [];
  await readObjects(listing, problems, (found) => all.push(found));
  if (problems.length > 0) throw new InputError(problems);
  const [found, second] = all;
  if (!found || second)
    throw new InputError(`${second?.placeOf() ?? file}: --pod-spec takes one map, like tolerations: […]`);
  const wrapper = WRAPPERS.find((field) => found.object[field] !== undefined);
  if (wrapper)
    throw new InputError(
      `${found.placeOf([wrapper])}: ${wrapper} is not a field of a pod spec: put the fields, like tolerations, at the top level`,
    );
  return found;
}

/** Throws an OverlayFault, whose path is within the partial spec. */
export function withPodSpec(spec: JsonObject, partial: JsonObject | undefined): JsonObject {
  if (!partial) return spec;
  const pod: KubeObject = { apiVersion: 'v1', kind: 'Pod', metadata: { name: '' }, spec: structuredClone(spec) };
  try {
    checkFields(pod, { spec: partial });
    return setInto(pod, { spec: partial }).spec as JsonObject;
  } catch (error) {
    throw error instanceof OverlayFault ? new OverlayFault(error.message, error.path.slice(1)) : error;
  }
}

/** For `catch`: gives such a fault its file and line. */
export function placeFault(found: Found | undefined): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof OverlayFault)) throw error;
    throw new InputError(
      `${found?.placeOf(error.path) ?? '--pod-spec'}: ${formatPointer(error.path)}: ${error.message}`,
    );
  };
}
