import validVersion from 'semver/functions/valid.js';
import { TIERS, type Settings, type Tier } from '../model/bundle.ts';
import { isObject, type Json, type JsonObject } from '../util/json.ts';
import { isDnsLabel, MERGE } from '../model/names.ts';
import { quote, suggest } from '../util/text.ts';
import { Problem } from './problem.ts';

export type WrittenSettings = Partial<Settings & { defaultTier: Tier; autoupdate: string; warnOnEdit: boolean }>;

export const API_VERSION = 'kube-ensure.io/v1';
const METADATA = ['name', 'namespace', 'labels', 'annotations'];

export const dnsLabelFault = (text: string): string | false =>
  !isDnsLabel(text) && 'use at most 63 lower-case letters, digits and dashes';

export const versionFault = (text: string): string | false =>
  !validVersion(text) && 'use a semantic version, like 1.4.0';

const FIELDS = new Map<string, (text: string) => string | false>([
  ['apiVersion', (text) => text !== API_VERSION && `use ${API_VERSION}`],
  ['kind', (text) => text !== 'Bundle' && 'use Bundle or Overlay'],
  ['name', dnsLabelFault],
  ['version', versionFault],
  ['namespace', dnsLabelFault],
  ['stateNamespace', dnsLabelFault],
  ['defaultTier', (text) => !TIERS.includes(text as Tier) && suggest(text, TIERS)],
  ['autoupdate', (text) => text !== MERGE && text !== 'true' && `use ${MERGE} or true`],
  ['warnOnEdit', () => 'use true or false, without quotes'],
]);

export const isOurGroup = ({ apiVersion }: JsonObject): boolean =>
  typeof apiVersion === 'string' && apiVersion.startsWith('kube-ensure.io/');

/** Other projects have a kind named Bundle too, but theirs have metadata. */
export const isSettings = (object: JsonObject): boolean =>
  isOurGroup(object) || (object.kind === 'Bundle' && object.metadata === undefined);

/** What is wrong with a setting that is given beside the Bundle document. */
export function overrideFault(field: string, text: string): string | false {
  return FIELDS.get(field)!(text);
}

export function readSettings({ metadata, ...document }: JsonObject, problems: Problem[]): WrittenSettings {
  const settings: Record<string, string | boolean> = {};
  for (const [field, written] of Object.entries({ apiVersion: '', kind: '', ...document })) {
    const value = field === 'autoupdate' && typeof written === 'boolean' ? String(written) : written;
    const faultOf = FIELDS.get(field);
    const complain = (message: string): void => void problems.push(new Problem(message, [field]));
    if (!faultOf) complain(`${quote(field)} is not a field: ${suggest(field, [...FIELDS.keys()])}`);
    else if (field === 'warnOnEdit' && typeof value === 'boolean') settings[field] = value;
    else if (field === 'warnOnEdit') complain(`${field} is not a boolean: ${faultOf('')}`);
    else if (typeof value !== 'string') complain(`${field} is not a string: ${faultOf('') || 'quote it'}, in quotes`);
    else if (faultOf(value)) complain(`${field} cannot be ${quote(value)}: ${faultOf(value)}`);
    else settings[field] = value;
  }
  const name = metadata === undefined ? undefined : readMetadata(metadata, settings.name, problems);
  return { ...settings, ...(name && { name }) };
}

/** Gives the name. kustomize needs one here, and may add a namespace, labels and annotations, which mean nothing. */
function readMetadata(metadata: Json, otherName: unknown, problems: Problem[]): string | undefined {
  const complain = (message: string, ...at: string[]): undefined =>
    void problems.push(new Problem(message, ['metadata', ...at]));
  if (!isObject(metadata)) return complain('metadata must be a map with a name');
  for (const field of Object.keys(metadata).filter((key) => !METADATA.includes(key))) {
    const wayOut = FIELDS.has(field) ? 'put it at the top level' : suggest(field, METADATA);
    complain(`${quote(field)} is not a field of its metadata: ${wayOut}`, field);
  }
  const { name } = metadata;
  if (name === undefined) return undefined;
  if (typeof name !== 'string') return complain('metadata.name is not a string: quote it', 'name');
  if (dnsLabelFault(name)) return complain(`metadata.name cannot be ${quote(name)}: ${dnsLabelFault(name)}`, 'name');
  if (typeof otherName === 'string' && otherName !== name)
    return complain(`its name is ${otherName}, but its metadata.name is ${name}: keep one of them`, 'name');
  return name;
}
