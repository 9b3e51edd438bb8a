import { parsePartName } from '../bundle/packed.ts';
import type { Connected } from '../commands/installed.ts';
import type { Part } from '../deploy/pack.ts';
import type { PodSettings } from '../deploy/settings.ts';
import { preconditionsOf } from '../kube/client.ts';
import { SECRETS } from '../kube/resources.ts';
import { ClusterError } from '../model/errors.ts';
import { inventoryNameOf, PREFIX, REVISION_LABEL } from '../model/names.ts';
import type { KubeObject, Reference } from '../model/object.ts';
import type { StateLocation } from '../state/store.ts';
import { groupBy, unique } from '../util/collections.ts';
import { childOf, objectsAt, stringifyJson, tryParseJson } from '../util/json.ts';
import { compareText } from '../util/text.ts';
import { explain, INSTALL_MANAGER, listLabelled, read } from './own-objects.ts';

/**
 * The releases that a cluster can go back to. Each is a packed bundle in Secrets, the first of which lists its installs in
 * an annotation. The pod's account can write no such Secret, so it has no say in what a rollback installs.
 */

const INSTALLS = `${PREFIX}installs`;
const FORMAT = 1;
// Of one bundle, with different flags.
const MAX_INSTALLS = 3;

/** What a rollback needs beside the bundle. */
export interface InstallRecord {
  stateNamespace: string;
  version?: string;
  settings: PodSettings;
  /** The name of the program's Secret. */
  program?: string;
  host?: Reference;
}

interface Install {
  number: number;
  /** Absent if `manifests` printed it. */
  record?: InstallRecord;
  /** Its pods never became ready. */
  hasFailed?: boolean;
}

/** A bundle with one set of flags. Its number is zero if `install` has never seen it run. */
export interface Release extends Install {
  /** Absent if 0.1.0 printed it. */
  revision?: string;
  /** Their metadata, in the order of the parts. */
  secrets: KubeObject[];
}

export interface Releases {
  /** The oldest first. */
  releases: Release[];
  programs: KubeObject[];
}

const createdAt = ({ metadata }: KubeObject): string => metadata.creationTimestamp ?? '';
const packOf = ({ metadata }: KubeObject): string => metadata.name.replace(/-\d+$/, '');

export const releaseWith = (releases: readonly Release[], secretName: string | undefined): Release | undefined =>
  releases.findLast(({ secrets }) => secrets.some(({ metadata }) => metadata.name === secretName));

/** In the order of their deletion: a first part says whose the others are. */
export const secretsOf = (releases: readonly Release[]): KubeObject[] =>
  unique(releases.flatMap(({ secrets }) => secrets.toReversed()));

function installsOf({ metadata }: KubeObject): Install[] {
  const stored = tryParseJson(metadata.annotations?.[INSTALLS] ?? '');
  const installs = childOf(stored, 'format') === FORMAT ? objectsAt(stored, ['installs']) : [];
  return installs.filter(({ number }) => typeof number === 'number') as unknown as Install[];
}

/** `hostNamespaces` are those of workloads that are known to have been injected. */
export async function listReleases(
  connected: Connected,
  { name, stateNamespace }: StateLocation,
  hostNamespaces: readonly string[] = [],
): Promise<Releases> {
  const all = await listLabelled(connected, SECRETS, name, unique([stateNamespace, ...hostNamespaces]), 'metadata');
  const recorded = all.filter((secret) =>
    installsOf(secret).some(({ record }) => record?.stateNamespace === stateNamespace),
  );
  const namespaces = [stateNamespace, ...hostNamespaces, ...recorded.map(({ metadata }) => metadata.namespace)];
  const named = (pattern: string): KubeObject[] =>
    all.filter(
      ({ metadata }) =>
        namespaces.includes(metadata.namespace) &&
        new RegExp(`^${inventoryNameOf(name)}-${pattern}$`).test(metadata.name),
    );
  const releases = [...groupBy(named('[\\da-f]+-\\d+'), packOf).values()].flatMap((secrets): Release[] => {
    const [first] = secrets.sort((left, right) =>
      left.metadata.name.localeCompare(right.metadata.name, 'en', { numeric: true }),
    ) as [KubeObject];
    const installs = installsOf(first);
    const revision = first.metadata.labels?.[REVISION_LABEL];
    return (installs.length > 0 ? installs : [{ number: 0 }]).map((install) => ({ ...install, revision, secrets }));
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
  const own = releases.find((release) => isInstallOf(release, secret, record));
  let highest = Math.max(0, ...releases.filter((release) => release !== own).map(({ number }) => number));
  if (running && running !== own && (running.number === 0 || running.number < highest))
    await put(connected, running.secrets[0]!, {
      number: (highest += 1),
      record: running.record,
      hasFailed: running.hasFailed,
    });
  await put(connected, secret, { number: own && own.number > highest ? own.number : highest + 1, record });
}

/** A rollback then passes over it. */
export async function markFailed(connected: Connected, secret: KubeObject, record: InstallRecord): Promise<void> {
  const live = await read(connected, secret);
  const install = live && installsOf(live).find((it) => isSameRecord(it.record, record));
  if (install) await put(connected, secret, { ...install, hasFailed: true });
}

const isSameRecord = (left: InstallRecord | undefined, right: InstallRecord | undefined): boolean =>
  stringifyJson(left ?? null) === stringifyJson(right ?? null);

const isInstallOf = (release: Release, secret: KubeObject, record: InstallRecord): boolean =>
  release.secrets[0]!.metadata.name === secret.metadata.name && isSameRecord(release.record, record);

async function put(connected: Connected, secret: KubeObject, install: Install): Promise<void> {
  const { namespace, name } = secret.metadata;
  const address = { resource: SECRETS, namespace, name };
  const client = connected.connection.client.with({ fieldManager: INSTALL_MANAGER });
  async function annotate(): Promise<void> {
    const live = await client.get(address, 'metadata');
    if (!live) return;
    const others = installsOf(live).filter(({ record }) => !isSameRecord(record, install.record));
    const text = stringifyJson({ format: FORMAT, installs: [...others, install].slice(-MAX_INSTALLS) });
    await client.patch(
      address,
      { metadata: { ...preconditionsOf(live), annotations: { [INSTALLS]: text } } },
      'metadata',
    );
  }
  await connected.retry(annotate).catch(explain('annotate', secret));
}

/** In their order. Throws if one is missing. */
export async function readParts(connected: Connected, { secrets }: Release): Promise<Part[]> {
  const lives = await Promise.all(secrets.map((it) => read(connected, it)));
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
