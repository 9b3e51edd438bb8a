import { InformerCache } from '../kube/cache.ts';
import type { Access } from '../kube/credentials.ts';
import type { Entry, Prevailing, Tier } from '../model/bundle.ts';
import { ClusterError } from '../model/errors.ts';
import { APF_SWITCH, IGNORE, labelOf, parseBool, SWITCH } from '../model/names.ts';
import { groupKindOf, keyOf, type KubeObject, type Reference } from '../model/object.ts';
import { compareText } from '../util/text.ts';
import { apfRowInForce } from '../policy/apf.ts';
import { contentFingerprint } from '../policy/content.ts';
import { decideSwitches } from '../policy/decide.ts';
import { garbledPointer } from '../policy/ignore.ts';
import { dependsOnAutoscaler, prevailingOf } from '../policy/overridable.ts';
import { rivalOwners, surveyOwnership } from '../policy/ownership.ts';
import { byAge, type Selection } from '../policy/selection.ts';
import type { StateLocation } from '../state/store.ts';
import { notInstalled, withInstalled } from './installed.ts';
import type { Options } from './options.ts';

export interface ObjectStatus extends Reference {
  tier: Tier;
  /** `other` is another bundle. */
  owner: 'bundle' | 'operator' | 'other';
  /** Against the content that the server last confirmed. `unknown`: there is none, or the object cannot be read. */
  drift: 'none' | 'changed' | 'missing' | 'unknown';
  prevailing?: Prevailing[];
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
  return withInstalled(location, access, options, async ({ connection, state, signal, retry }) => {
    const { client, discovery } = connection;
    const { selection } = state.inventory;
    if (!selection) throw notInstalled(location);
    const entries = [...state.inventory.entries().values()].sort((left, right) =>
      compareText(keyOf(left), keyOf(right)),
    );
    const cache = new InformerCache(client, labelOf(location.name), options.logger);
    cache.cover(entries);

    async function look(entry: Entry): Promise<ObjectStatus> {
      try {
        const resource = await discovery.findInAnyVersion(entry);
        const cached = resource && (await cache.lookUp(resource, entry));
        const address = resource && { resource, namespace: entry.namespace, name: entry.name };
        const live = cached?.live ?? (address && (await client.with({ signal }).get(address)));
        const status = statusOf(entry, live, location.name);
        if (!live || status.owner !== 'bundle') return status;
        const ownership = surveyOwnership(live, location.name, entry.mode);
        const autoscaler = dependsOnAutoscaler(entry, live, ownership)
          ? await cache.autoscalers.find(entry, undefined)
          : 'unknown';
        const prevailing = prevailingOf(entry, live, ownership, autoscaler);
        return prevailing.length > 0 ? { ...status, prevailing } : status;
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

function statusOf(entry: Entry, live: KubeObject | undefined, bundleName: string): ObjectStatus {
  const { apiVersion, kind, namespace, name, tier } = entry;
  const subject = { apiVersion, kind, namespace, name, tier };
  if (!live) return { ...subject, owner: 'bundle', drift: 'missing' };
  if (entry.mode !== 'patch' && rivalOwners(live, bundleName).length > 0)
    return { ...subject, owner: 'other', drift: 'unknown' };

  const isAsRecorded = entry.content === contentFingerprint(live, entry, surveyOwnership(live, bundleName, entry.mode));
  const { follows } = decideSwitches(entry, live, apfRowInForce(live), { adopting: false, untouched: isAsRecorded });
  const isOperators = !follows || garbledPointer(entry, live) !== undefined;
  return {
    ...subject,
    owner: isOperators ? 'operator' : 'bundle',
    drift: entry.content === undefined ? 'unknown' : isAsRecorded ? 'none' : 'changed',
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
  const where = entry.namespace ? ['-n', entry.namespace] : [];
  const words = [
    'kubectl',
    'annotate',
    '--overwrite',
    ...where,
    `${groupKindOf(entry).toLowerCase()}/${entry.name}`,
    ...changes,
  ];
  return words.map((word) => (/^[-\w.:/=]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(' ');
}
