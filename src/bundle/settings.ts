import validVersion from 'semver/functions/valid.js';
import { TIERS, type Settings, type Tier } from '../model/bundle.ts';
import type { JsonObject } from '../util/json.ts';
import { isDnsLabel, MERGE } from '../model/names.ts';
import { quote, suggest } from '../util/text.ts';
import { Problem } from './problem.ts';

export type WrittenSettings = Partial<Settings & { defaultTier: Tier; autoupdate: string; warnOnEdit: boolean }>;

const API_VERSION = 'kube-ensure.io/v1';

export const dnsLabelFault = (text: string): string | false =>
  !isDnsLabel(text) && 'use at most 63 lower-case letters, digits and dashes';

const FIELDS = new Map<string, (text: string) => string | false>([
  ['apiVersion', (text) => text !== API_VERSION && `use ${API_VERSION}`],
  ['kind', (text) => text !== 'Bundle' && 'use Bundle'],
  ['name', dnsLabelFault],
  ['version', (text) => !validVersion(text) && 'use a semantic version, like 1.4.0'],
  ['namespace', dnsLabelFault],
  ['stateNamespace', dnsLabelFault],
  ['defaultTier', (text) => !TIERS.includes(text as Tier) && suggest(text, TIERS)],
  ['autoupdate', (text) => text !== MERGE && text !== 'true' && `use ${MERGE} or true`],
  ['warnOnEdit', () => 'use true or false, without quotes'],
]);

/** Other projects have a kind named Bundle too, but theirs have metadata. */
export function isSettings({ apiVersion, kind, metadata }: JsonObject): boolean {
  const isOurGroup = typeof apiVersion === 'string' && apiVersion.startsWith('kube-ensure.io/');
  return isOurGroup || (kind === 'Bundle' && metadata === undefined);
}

export function readSettings(document: JsonObject, problems: Problem[]): WrittenSettings {
  const settings: Record<string, string | boolean> = {};
  for (const [field, written] of Object.entries({ apiVersion: '', kind: '', ...document })) {
    const value = field === 'autoupdate' && typeof written === 'boolean' ? String(written) : written;
    const faultOf = FIELDS.get(field);
    const complain = (message: string): void => void problems.push(new Problem(`Bundle: ${message}`, [field]));
    if (field === 'metadata') complain('it has no metadata: put name at the top level');
    else if (!faultOf) complain(`${quote(field)} is not a field: ${suggest(field, [...FIELDS.keys()])}`);
    else if (field === 'warnOnEdit' && typeof value === 'boolean') settings[field] = value;
    else if (field === 'warnOnEdit') complain(`${field} is not a boolean: ${faultOf('')}`);
    else if (typeof value !== 'string') complain(`${field} is not a string: ${faultOf('') || 'quote it'}, in quotes`);
    else if (faultOf(value)) complain(`${field} cannot be ${quote(value)}: ${faultOf(value)}`);
    else settings[field] = value;
  }
  return settings;
}
