import type { Entry, Manifest } from '../model/bundle.ts';
import { hookOf } from '../model/hooks.ts';
import { groupKindOf, type KubeObject } from '../model/object.ts';
import { runsToCompletion } from '../model/pod-spec.ts';
import { valueAt } from '../util/json.ts';

/** Jobs and Pods that have done their work once they have run, and are not missing when they are gone. */

/** As under Helm, it runs when the bundle is installed, and for no later release. */
export const isInstallHook = (body: KubeObject): boolean =>
  runsToCompletion(body) && hookOf(body)?.isInstallOnly === true;

const deletesItself = (body: KubeObject): boolean =>
  groupKindOf(body) === 'Job.batch' && typeof valueAt(body, ['spec', 'ttlSecondsAfterFinished']) === 'number';

export const runsOnce = ({ body }: Manifest): boolean => deletesItself(body) || isInstallHook(body);

/** A Job that deletes itself is created once for each content, and an install hook once in all. */
export function hasAlreadyRun({ body, fingerprint }: Manifest, entry: Entry | undefined): boolean {
  if (entry?.manifest === undefined) return false;
  return entry.manifest === fingerprint
    ? deletesItself(body) || isInstallHook(body)
    : isInstallHook(body) && entry.finished !== 'failed';
}
