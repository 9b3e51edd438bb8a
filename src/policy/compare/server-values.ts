import { hash } from 'node:crypto';
import { traitsOf } from '../../model/kinds.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import { isEqual, sortKeys, stringifyJson, type Value } from '../../util/json.ts';
import { REPLICAS, type Ownership } from '../fields/ownership.ts';
import { schemaOf } from '../fields/schema.ts';
import { isWithin } from '../fields/shapes.ts';
import { asManifest, type Deviation } from './as-manifest.ts';
import { comparedContentOf, declaredContentOf } from './content.ts';
import { writersOf } from './writers.ts';

/**
 * What the server made of a manifest: its defaults, its spelling of quantities, and what admission changed. They are
 * learnt from its answer to a write, so no table has to imitate it. The inventory keeps a digest of each.
 */

const DIGEST_LENGTH = 6;
const MAX_DIGESTS = 300;

/** List indexes are left out, so that it still fits when items have moved. */
function digestOf({ path, declared, live }: Deviation): string {
  const place = path.map((step) => (typeof step === 'number' ? 0 : step));
  return hash('sha256', stringifyJson([place, sortKeys({ declared, live })]), 'base64url').slice(0, DIGEST_LENGTH);
}

/** Stands for whatever admission makes of a declared line, such as a tag that it pins to today's digest. */
export const withAnyValue = (deviation: Deviation): Deviation => ({ ...deviation, live: { any: true } });

const isLine = (value: Value): boolean => typeof value === 'string' && !value.includes('\n');

const digestsIn = (record = ''): string[] => record.match(new RegExp(`.{${DIGEST_LENGTH}}`, 'g')) ?? [];

export function isServersBy(record: string | undefined): (deviation: Deviation) => boolean {
  const digests = new Set(digestsIn(record));
  return (deviation) => digests.size > 0 && digests.has(digestOf(deviation));
}

/** `stored` is the server's answer to `sent`. What others manage counts only if `earlier` has it too. */
export function serverValuesOf(sent: KubeObject, stored: KubeObject, ownership: Ownership, earlier?: string): string {
  // No fast hash of a Secret's values is stored.
  if (isSecret(stored)) return '';
  const [declared, live] = [declaredContentOf(sent), comparedContentOf(stored, [sent])];
  if (isEqual(declared, live)) return '';
  const wasServers = isServersBy(earlier);
  const isCopy = ownership.claims.some(({ isCopied, standing }) => isCopied && standing !== 'removable');
  const digests = new Set<string>();
  let writers: ReturnType<typeof writersOf> | undefined;
  asManifest({ declared, live, release: declared }, schemaOf(stored), (deviation) => {
    const { path } = deviation;
    // Replicas that have no manager may be anybody's.
    if (traitsOf(stored).scalable && isWithin(path, REPLICAS)) return false;
    const writer = (writers ??= writersOf(stored, ownership)).of(path);
    const isOthers = writer === 'controller' || (writer === 'operator' && isCopy);
    if (!isOthers || wasServers(deviation)) digests.add(digestOf(deviation));
    if (!isOthers && isLine(deviation.declared) && isLine(deviation.live))
      digests.add(digestOf(withAnyValue(deviation)));
    return false;
  });
  return joinServerValues([...digests].join(''));
}

export function joinServerValues(...records: (string | undefined)[]): string {
  return [...new Set(records.flatMap(digestsIn))].slice(0, MAX_DIGESTS).sort().join('');
}

/** If so, only a dry run tells their fields from the defaults that were there when they created the object. */
export const hasOthersFields = ({ mode, claims }: Ownership): boolean =>
  mode === 'default' && claims.some(({ standing, isFilledIn }) => standing === 'kept' && !isFilledIn);
