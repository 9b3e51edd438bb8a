import { parsePartName } from '../bundle/packed.ts';
import type { Connected } from '../commands/installed.ts';
import type { Part } from '../deploy/pack.ts';
import type { PodSettings } from '../deploy/settings.ts';
import { SECRETS } from '../kube/resources.ts';
import { ClusterError } from '../model/errors.ts';
import { inventoryNameOf, PREFIX, REVISION_LABEL } from '../model/names.ts';
import type { KubeObject, Reference } from '../model/object.ts';
import type { StateLocation } from '../state/store.ts';
import { groupBy, unique } from '../util/collections.ts';
import { isObject, stringifyJson, tryParseJson } from '../util/json.ts';
import { compareText } from '../util/text.ts';
import { explain, INSTALL_MANAGER, listLabelled, read } from './own-objects.ts';

/**
 * The releases that a cluster can go back to. Each is a packed bundle in Secrets, the first of which has two
 * annotations. The pod's account can write no such Secret, so it has no say in what a rollback installs.
 */

const NUMBER = `${PREFIX}release`;
const RECORD = `${PREFIX}install`;
const FORMAT = 1;

/** What a rollback needs beside the bundle. */
export interface InstallRecord {
  stateNamespace: string;
  version?: string;
  settings: PodSettings;
  /** The name of the program's Secret. */
  program?: string;
  host?: Reference;
}

export interface Release {
  /** Absent if 0.1.0 printed it. */
  revision?: string;
  /** Their metadata. One revision may have been packed in several ways, and the first here is of the latest. */
  secrets: KubeObject[];
  /** Zero, and no record, if only `manifests` has printed it. */
  number: number;
  record?: InstallRecord;
}

export interface Releases {
  /** The oldest first. */
  releases: Release[];
  programs: KubeObject[];
}

const numberOf = ({ metadata }: KubeObject): number => Number(metadata.annotations?.[NUMBER]) || 0;
const createdAt = ({ metadata }: KubeObject): string => metadata.creationTimestamp ?? '';
const packOf = ({ metadata }: KubeObject): string => metadata.name.replace(/-\d+$/, '');

export const releaseWith = (releases: readonly Release[], secretName: string | undefined): Release | undefined =>
  releases.find(({ secrets }) => secrets.some(({ metadata }) => metadata.name === secretName));

function recordOf({ metadata }: KubeObject): InstallRecord | undefined {
  const record = tryParseJson(metadata.annotations?.[RECORD] ?? '');
  return isObject(record) && record.format === FORMAT && isObject(record.settings)
    ? (record as unknown as InstallRecord)
    : undefined;
}

/** `hostNamespaces` are those of workloads that are known to have been injected. */
export async function listReleases(
  connected: Connected,
  { name, stateNamespace }: StateLocation,
  hostNamespaces: readonly string[] = [],
): Promise<Releases> {
  const all = await listLabelled(connected, SECRETS, name, unique([stateNamespace, ...hostNamespaces]), 'metadata');
  const recorded = all.filter((secret) => recordOf(secret)?.stateNamespace === stateNamespace);
  const namespaces = [stateNamespace, ...hostNamespaces, ...recorded.map(({ metadata }) => metadata.namespace)];
  const named = (pattern: string): KubeObject[] =>
    all.filter(
      ({ metadata }) =>
        namespaces.includes(metadata.namespace) &&
        new RegExp(`^${inventoryNameOf(name)}-${pattern}$`).test(metadata.name),
    );
  const groups = groupBy(
    named('[\\da-f]+-\\d+'),
    (secret) => secret.metadata.labels?.[REVISION_LABEL] ?? packOf(secret),
  );
  const releases = [...groups.values()].map((secrets): Release => {
    secrets.sort((left, right) => numberOf(right) - numberOf(left) || compareText(createdAt(right), createdAt(left)));
    const first = secrets[0]!;
    return {
      revision: first.metadata.labels?.[REVISION_LABEL],
      secrets,
      number: numberOf(first),
      record: recordOf(first),
    };
  });
  return { releases: inOrder(releases), programs: named('program-[\\da-f]+') };
}

/** One with no number is older than those with one, unless it was made after all of them. */
function inOrder(releases: Release[]): Release[] {
  const timeOf = ({ secrets }: Release): string => createdAt(secrets[0]!);
  const isLatest = (release: Release): boolean =>
    releases.every((other) => !other.number || timeOf(other) < timeOf(release));
  const rankOf = (release: Release): number => release.number || (isLatest(release) ? Number.MAX_SAFE_INTEGER : 0);
  return releases.toSorted((left, right) => rankOf(left) - rankOf(right) || compareText(timeOf(left), timeOf(right)));
}

/** Makes a release the latest, and the one that the pods have now the one before. A second call changes nothing. */
export async function markLatest(
  connected: Connected,
  { releases }: Releases,
  secret: KubeObject,
  record: InstallRecord,
  running: Release | undefined,
): Promise<void> {
  const annotate = async (target: KubeObject, annotations: Record<string, string>): Promise<void> => {
    const { namespace, name } = target.metadata;
    const client = connected.connection.client.with({ fieldManager: INSTALL_MANAGER });
    const patch = (): Promise<unknown> =>
      client.patch({ resource: SECRETS, namespace, name }, { metadata: { annotations } }, 'metadata');
    await connected.retry(patch).catch(explain('annotate', target));
  };
  const revision = secret.metadata.labels![REVISION_LABEL];
  const own = releases.find((release) => release.revision === revision);
  const others = releases.filter((release) => release !== own);
  let highest = Math.max(0, ...others.map(({ number }) => number));
  if (running && running !== own && (running.number === 0 || running.number < highest))
    await annotate(running.secrets[0]!, { [NUMBER]: String((highest += 1)) });
  const isLatest = own?.secrets[0]!.metadata.name === secret.metadata.name && own.number > highest;
  const number = isLatest ? own.number : Math.max(highest, own?.number ?? 0) + 1;
  await annotate(secret, { [NUMBER]: String(number), [RECORD]: stringifyJson({ format: FORMAT, ...record }) });
}

/** In their order. Throws if one is missing. */
export async function readParts(connected: Connected, { secrets }: Release): Promise<Part[]> {
  const lives = await Promise.all(
    secrets.filter((it) => packOf(it) === packOf(secrets[0]!)).map((it) => read(connected, it)),
  );
  const parts = lives
    .flatMap((live) => Object.entries((live?.data ?? {}) as Record<string, string>))
    .flatMap(([file, text]) => {
      const part = parsePartName(file);
      return part ? [{ ...part, files: { [file]: Buffer.from(text, 'base64') } }] : [];
    });
  if (parts.length !== parts[0]?.count)
    throw new ClusterError(
      'terminal',
      `one of the Secrets ${packOf(secrets[0]!)}-* is missing: install that release from its files`,
    );
  return parts
    .sort((left, right) => left.number - right.number)
    .map(({ id, number, files }) => ({ id: `${id}-${number}`, files }));
}
