import { isObject, setKey, textAt, type JsonObject } from '../util/json.ts';
import { BOOKKEEPING, LABEL_PREFIX, PREFIX } from '../model/names.ts';
import { groupKindOf, isSecret, type KubeObject, type Metadata } from '../model/object.ts';

const SERVER_METADATA = new Set([
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'managedFields',
  'selfLink',
]);

function filterKeys<T extends JsonObject>(map: T, isWanted: (key: string) => boolean): T {
  const kept: JsonObject = {};
  for (const key of Object.keys(map)) if (map[key] !== null && isWanted(key)) setKey(kept, key, map[key]);
  return kept as T;
}

/** What of a checked document is content: the form in which it is compared and sent. */
export function normalise(written: KubeObject): KubeObject {
  const metadata: Metadata = filterKeys(written.metadata, (key) => !SERVER_METADATA.has(key));
  const keepIfAny = (field: 'labels' | 'annotations', isWanted: (key: string) => boolean): void => {
    metadata[field] &&= filterKeys(metadata[field], isWanted);
    if (Object.keys(metadata[field] ?? {}).length === 0) delete metadata[field];
  };
  keepIfAny('labels', (key) => !key.startsWith(LABEL_PREFIX));
  keepIfAny('annotations', (key) => !key.startsWith(PREFIX) && !BOOKKEEPING.has(key));

  const body = filterKeys(written, (key) => key !== 'status');
  body.metadata = metadata;
  if (isSecret(body)) mergeStringData(body);
  // A controller owns the rules of an aggregated role. Applying even an empty list would wipe them.
  if (groupKindOf(body) === 'ClusterRole.rbac.authorization.k8s.io' && body.aggregationRule) delete body.rules;
  return body;
}

/** The server moves `stringData` to `data` without an owner, so a key that is dropped later would stay. */
function mergeStringData(secret: KubeObject): void {
  const encode = (field: string, encoding: BufferEncoding): [string, string][] =>
    Object.keys(isObject(secret[field]) ? secret[field] : {}).map((key) => [
      key,
      Buffer.from(textAt(secret, [field, key])!, encoding).toString('base64'),
    ]);
  const entries = [...encode('data', 'base64'), ...encode('stringData', 'utf8')];
  delete secret.stringData;
  if (entries.length > 0) secret.data = Object.fromEntries(entries);
  else delete secret.data;
}
