import { DEFAULT_STATE_NAMESPACE, inventoryNameOf, ownStateNamespaceOf, STATE_LABEL } from './names.ts';
import { quote } from '../util/text.ts';

/** Label selectors, as kubectl's `-l` takes them. */

export type Labels = Readonly<Record<string, string>>;

/** By name, the namespaces that are not terminating. While `changed` is the same list, each change adds a name to it. */
export type ActiveNamespaces = ReadonlyMap<string, { uid?: string; labels: Labels }> & { changed?: readonly string[] };

interface Requirement {
  key: string;
  operator: 'exists' | '!' | 'in' | 'notin' | '>' | '<';
  values: string[];
}

const NAME_LABEL = 'kubernetes.io/metadata.name';
const WORD = String.raw`[^\s!=<>(),]`;
const TERM = new RegExp(
  String.raw`^(?:!\s*(${WORD}+)|(${WORD}+)(?:\s*(==?|!=|>|<)\s*(${WORD}*)|\s+(in|notin)\s*\(([^()]*)\))?)$`,
);
const NAME = /^[a-z\d]([-\w.]{0,61}[a-z\d])?$/i;
const DOMAIN = /^[a-z\d]([-a-z\d]*[a-z\d])?(\.[a-z\d]([-a-z\d]*[a-z\d])?)*$/;
const INTEGER = /^\d{1,18}$/;
const EXAMPLES = 'write it like tenant, !tenant, tier=gold, tier!=gold or tier in (gold,silver)';

/** Gives the fault if it is no selector. */
export function parseSelector(text: string): Requirement[] | string {
  // To kubectl it means everything, but here it is more likely a template's variable that was not set.
  if (text.trim() === '') return 'it is empty: to select every namespace, write kubernetes.io/metadata.name';
  const requirements: Requirement[] = [];
  for (const term of text.split(/,(?![^()]*\))/).map((part) => part.trim())) {
    const requirement = parseTerm(term);
    if (!requirement) return `${term ? `${quote(term)} is no requirement` : 'it has a stray comma'}: ${EXAMPLES}`;
    const fault = faultOf(requirement);
    if (fault) return fault;
    requirements.push(requirement);
  }
  return requirements;
}

function parseTerm(term: string): Requirement | undefined {
  const [, absent, key, sign, value = '', word, list = ''] = TERM.exec(term) ?? [];
  if (absent) return { key: absent, operator: '!', values: [] };
  if (!key) return undefined;
  if (word) return { key, operator: word as 'in' | 'notin', values: list.split(',').map((item) => item.trim()) };
  if (!sign) return { key, operator: 'exists', values: [] };
  return { key, operator: sign === '>' || sign === '<' ? sign : sign === '!=' ? 'notin' : 'in', values: [value] };
}

function faultOf({ key, operator, values }: Requirement): string | undefined {
  const [name = '', domain, ...rest] = key.split('/').reverse();
  if (!NAME.test(name) || rest.length > 0 || (domain !== undefined && (domain.length > 253 || !DOMAIN.test(domain))))
    return `${quote(key)} is not a label key: ${EXAMPLES}`;
  const isNumeric = operator === '>' || operator === '<';
  const bad = values.find((value) => (isNumeric ? !INTEGER.test(value) : value !== '' && !NAME.test(value)));
  if (bad === undefined) return undefined;
  return isNumeric
    ? `${quote(bad)} is not a whole number, which ${operator} needs`
    : `${quote(bad)} is not a label value: use at most 63 letters, digits, dashes, dots and underscores, with no quotes`;
}

export function matches(requirements: readonly Requirement[], labels: Labels): boolean {
  return requirements.every(({ key, operator, values }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    if (value === undefined) return operator === '!' || operator === 'notin';
    switch (operator) {
      case 'exists':
      case '!':
        return operator === 'exists';
      case 'in':
      case 'notin':
        return values.includes(value) === (operator === 'in');
      case '>':
        return INTEGER.test(value) && BigInt(value) > BigInt(values[0]!);
      case '<':
        return INTEGER.test(value) && BigInt(value) < BigInt(values[0]!);
    }
  });
}

/**
 * A test for a namespace's labels. A text that is no selector matches nothing. A state namespace matches only by its
 * name, as a quota or a policy there could keep our own pods out.
 */
export function matcherOf(selector: string, stateNamespace?: string): (labels: Labels) => boolean {
  const requirements = parseSelector(selector);
  if (typeof requirements === 'string') return () => false;
  const isByName = requirements.some(({ key, operator }) => key === NAME_LABEL && operator === 'in');
  const isOfState = ({ [NAME_LABEL]: name, [STATE_LABEL]: bundleName }: Labels): boolean =>
    name === stateNamespace ||
    (bundleName !== undefined && name === ownStateNamespaceOf(bundleName)) ||
    (name === DEFAULT_STATE_NAMESPACE && stateNamespace!.startsWith(inventoryNameOf('')));
  return (labels) => (isByName || !stateNamespace || !isOfState(labels)) && matches(requirements, labels);
}

/** For labels of our own, whose keys and values need no escaping. */
export const selectorOf = (labels: Labels): string =>
  Object.entries(labels)
    .map((pair) => pair.join('='))
    .join(',');

/** With the label that the server gives every namespace. */
export function labelsOfNamespace({ name, labels }: { name: string; labels?: Labels }): Labels {
  return { ...labels, [NAME_LABEL]: name };
}
