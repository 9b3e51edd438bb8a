import type { Access } from '../kube/credentials.ts';
import type { Entry, Prevailing, Tier } from '../model/bundle.ts';
import { ClusterError } from '../model/errors.ts';
import { APF_SWITCH, IGNORE, parseBool, SWITCH } from '../model/names.ts';
import { keyOf, type KubeObject, type Reference } from '../model/object.ts';
import { compareText } from '../util/text.ts';
import { apfRowInForce } from '../policy/apf.ts';
import { baseIdOf } from '../policy/base.ts';
import { editedFields } from '../policy/comparison.ts';
import { conflictsOf } from '../policy/conflicts.ts';
import { decideSwitches } from '../policy/decide.ts';
import { isSetToMerge } from '../policy/decide-merge.ts';
import { garbledPointer } from '../policy/ignore.ts';
import { dependsOnAutoscaler, prevailingOf } from '../policy/overridable.ts';
import { rivalOwners, surveyOwnership, type Ownership } from '../policy/ownership.ts';
import { recordedEdits } from '../policy/provenance.ts';
import { byAge, type Selection } from '../policy/selection.ts';
import type { StateLocation } from '../state/store.ts';
import { notInstalled, withInstalled } from './installed.ts';
import { annotateCommand } from './object-names.ts';
import type { Options } from './options.ts';
import { Reader } from './reader.ts';

export interface ObjectStatus extends Reference {
  tier: Tier;
  /** `other` is another bundle. */
  owner: 'bundle' | 'operator' | 'other';
  /** Against the content that the server last confirmed. `unknown`: there is none, or the object cannot be read. */
  drift: 'none' | 'changed' | 'missing' | 'unknown';
  prevailing?: Prevailing[];
  /** Under `merge`, JSON Pointers to the operator's edits. */
  edits?: string[];
  /** JSON Pointers to the fields in which the operator's value has kept a release's out. */
  conflicts?: string[];
  /** The kubectl line that takes a suggested object over, or hands it back. */
  command?: string;
}

export interface Status extends Selection {
  bundle: string;
  instances: (Selection & { id: string; selected: boolean; renewedAt: string | undefined })[];
  objects: ObjectStatus[];
}

/** How a bundle stands, from the cluster alone. */
export function status(location: StateLocation, access: Access, options: Options): Promise<Status> {
  return withInstalled(location, access, options, async (installed) => {
    const { state, retry } = installed;
    const { selection } = state.inventory;
    if (!selection) throw notInstalled(location);
    const entries = [...state.inventory.entries().values()].sort((left, right) =>
      compareText(keyOf(left), keyOf(right)),
    );
    const reader = new Reader(installed, location.name, entries);

    async function findEdits(entry: Entry, live: KubeObject, ownership: Ownership): Promise<string[]> {
      const recorded = recordedEdits(entry, live, ownership);
      if (recorded) return recorded;
      const base = await reader.version(entry, baseIdOf(live, location.name, entry.mode, entry));
      if (base) return editedFields(await reader.subject(entry, live, [base]), base);
      options.logger.warn(
        {},
        `cannot tell the edits of ${keyOf(entry)}: the manifest that it last followed is not stored`,
      );
      return [];
    }

    async function look(entry: Entry): Promise<ObjectStatus> {
      try {
        const live = await reader.live(entry);
        const status = statusOf(entry, live, location.name);
        if (!live || status.owner !== 'bundle') return status;
        const ownership = surveyOwnership(live, location.name, entry.mode);
        const autoscaler = dependsOnAutoscaler(entry, live, ownership)
          ? await reader.cache.autoscalers.find(entry, undefined)
          : 'unknown';
        const prevailing = prevailingOf(entry, live, ownership, autoscaler);
        const edits = isSetToMerge(entry, live) ? await findEdits(entry, live, ownership) : [];
        return { ...status, ...(prevailing.length > 0 && { prevailing }), ...(edits.length > 0 && { edits }) };
      } catch (error) {
        if (!(error instanceof ClusterError)) throw error;
        options.logger.warn({}, `cannot read ${keyOf(entry)}: ${error.message}`);
        return { ...statusOf(entry, undefined, location.name), drift: 'unknown' };
      }
    }

    const [objects] = await retry(() => Promise.all([Promise.all(entries.map(look)), state.election.readMembers()]));
    const instances = state.election.members
      .live()
      .sort(byAge)
      .map(({ id, revision, version, renewedAt }) => ({
        id,
        revision,
        version,
        selected: revision === selection.revision,
        renewedAt,
      }));
    return { bundle: location.name, ...selection, instances, objects };
  });
}

export function statusOf(entry: Entry, live: KubeObject | undefined, bundleName: string): ObjectStatus {
  const { apiVersion, kind, namespace, name, tier } = entry;
  const subject = { apiVersion, kind, namespace, name, tier };
  if (!live) return { ...subject, owner: 'bundle', drift: 'missing' };
  if (entry.mode !== 'patch' && rivalOwners(live, bundleName).length > 0)
    return { ...subject, owner: 'other', drift: 'unknown' };

  const recorded = recordedEdits(entry, live, surveyOwnership(live, bundleName, entry.mode));
  const untouched = recorded?.length === 0;
  const conflicts = conflictsOf(live, bundleName, entry).own;
  const { follows } = decideSwitches(entry, live, apfRowInForce(live), { adopting: false, untouched });
  const isOperators = !follows || garbledPointer(entry, live) !== undefined;
  return {
    ...subject,
    owner: isOperators ? 'operator' : 'bundle',
    drift: entry.content === undefined ? 'unknown' : recorded ? 'none' : 'changed',
    ...(conflicts.length > 0 && { conflicts }),
    ...(tier === 'suggested' && { command: switchCommand(entry, live, isOperators) }),
  };
}

function switchCommand(entry: Entry, live: KubeObject, value: boolean): string {
  const annotations = live.metadata.annotations ?? {};
  const isStock = apfRowInForce(live) === 'stock';
  const isOffByServers = apfRowInForce(live) === 'other' && parseBool(annotations[APF_SWITCH]) === false;
  // The server deletes an object that is not built in once its own switch is true, so that one is only removed.
  const changes = [`${isStock ? APF_SWITCH : SWITCH}=${value}`, ...(isOffByServers ? [`${APF_SWITCH}-`] : [])];
  if (garbledPointer(entry, live) !== undefined) changes.push(`${IGNORE}-`);
  return annotateCommand(entry, changes);
}
