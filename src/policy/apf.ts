import { differences, isEmpty, isEqual, isObject, startsWith, valueAt, without } from '../util/json.ts';
import type { Json, JsonObject } from '../util/json.ts';
import { APF_SWITCH, parseBool, parseSwitch, SWITCH } from '../model/names.ts';
import { groupOf, type Kind, type KubeObject } from '../model/object.ts';
import stock from './apf-stock.json' with { type: 'json' };
import { locate, membersOf } from './fields/field-set.ts';
import { mergeInto, seemsIncluded } from './fields/shapes.ts';
import { followsBundle, spell, type SwitchFacts } from './switch.ts';

/**
 * kube-apiserver runs its own ensurer over FlowSchemas and PriorityLevelConfigurations. It reverts the built-in ones
 * every minute and deletes any other that has its switch on, so these rules keep the two from working against each
 * other.
 */

const SERVER_MANAGER = 'api-priority-and-fairness-config-producer-v1';
const CURRENT = new Map(Object.entries(stock.current as Record<string, JsonObject>));
/** Built in up to Kubernetes 1.33. */
const RETIRED = new Map(Object.entries(stock.retired as Record<string, JsonObject>));
const FIXED_NAMES = ['exempt', 'catch-all'];
const EXEMPT_LEVEL = 'PriorityLevelConfiguration/exempt';

/** A built-in with the stock spec, a built-in with a spec of its own, or any other name. */
export type ApfRow = 'stock' | 'custom' | 'other';

/** The value for each switch to write; null removes it. */
export type Switches = Record<string, string | null>;

const idOf = ({ kind, metadata }: KubeObject): string => `${kind}/${metadata.name}`;

export function isApf({ apiVersion }: Kind): boolean {
  return groupOf(apiVersion) === 'flowcontrol.apiserver.k8s.io';
}

export function isBuiltIn(object: KubeObject): boolean {
  const madeByServer = object.metadata.managedFields?.some(({ manager }) => manager === SERVER_MANAGER) ?? false;
  return isApf(object) && (CURRENT.has(idOf(object)) || madeByServer);
}

/**
 * `kept` has the tokens of the fields that the operator may edit. The server would revert those as it would any others.
 */
export function apfRowOf(body: KubeObject, live: KubeObject | undefined, kept: string[][] = []): ApfRow | undefined {
  if (!isApf(body)) return undefined;
  if (!isBuiltIn(live ?? body)) return 'other';
  if (!FIXED_NAMES.includes(body.metadata.name) && kept.some(([field]) => field === 'spec')) return 'custom';
  // The server keeps any `spec.exempt`, but turns this object's switch back on; so it is never ours to turn off.
  const comparable = (spec: Json | undefined): Json => without(withDefaults(body.kind, spec), [['exempt']]);
  const stockSpec = CURRENT.get(idOf(body)) ?? RETIRED.get(idOf(body));
  return stockSpec && isEqual(comparable(body.spec), comparable(stockSpec)) ? 'stock' : 'custom';
}

/** The row as the live object shows it, where there is no manifest to go by. */
export function apfRowInForce(live: KubeObject): ApfRow | undefined {
  if (!isBuiltIn(live)) return isApf(live) ? 'other' : undefined;
  return live.metadata.annotations?.[SWITCH] === undefined ? 'stock' : 'custom';
}

/** `spec.exempt` is the operator's, unless the manifest has values of its own for it. */
export function operatorsApfFields(body: KubeObject): string[] {
  const isStock =
    isApf(body) && idOf(body) === EXEMPT_LEVEL && hasSameSpec(body, { ...body, spec: CURRENT.get(EXEMPT_LEVEL) });
  return isStock ? ['/spec/exempt'] : [];
}

/** The defaults of these two kinds are few and fixed, so their specs can be compared without asking the server. */
export function hasSameSpec(left: KubeObject, right: KubeObject): boolean {
  return isEqual(withDefaults(left.kind, left.spec), withDefaults(right.kind, right.spec));
}

/** Whether the server's ensurer wrote every difference, as that of a newer release would. */
export function differsOnlyByServer(desired: KubeObject, live: KubeObject): boolean {
  const entries = live.metadata.managedFields?.filter(({ manager }) => manager === SERVER_MANAGER) ?? [];
  const owned = entries.flatMap(({ fieldsV1 }) =>
    membersOf(fieldsV1).map((steps) => ({ path: locate(live, steps), isLeaf: isEmpty(valueAt(fieldsV1, steps)) })),
  );
  const changes = differences(withDefaults(live.kind, live.spec), withDefaults(live.kind, desired.spec), ['spec']);
  const isServers = ({ path: changed }: (typeof changes)[number]): boolean =>
    changed[1] !== 'exempt' &&
    owned.some(({ path, isLeaf }) => path && startsWith(changed, path) && (isLeaf || path.length === changed.length));
  return changes.length > 0 && changes.every(isServers);
}

export function isRevertedByServer(patch: KubeObject, live: KubeObject): boolean {
  const isServers = isBuiltIn(live) && parseBool(live.metadata.annotations?.[APF_SWITCH]) === true;
  return isServers && !seemsIncluded(without(patch.spec ?? {}, [['exempt']]), live.spec);
}

export function apfSwitchesAtCreation(row: ApfRow, follows: boolean): Switches {
  if (row === 'stock') return { [APF_SWITCH]: String(follows) };
  return { [SWITCH]: String(follows), ...(row === 'custom' && { [APF_SWITCH]: 'false' }) };
}

export function decideApf(row: ApfRow, live: KubeObject, facts: SwitchFacts): { follows: boolean; switches: Switches } {
  const ours = facts.text;
  const servers = live.metadata.annotations?.[APF_SWITCH];
  const by = (text: string | undefined): boolean => followsBundle({ ...facts, text }) ?? false;

  switch (row) {
    case 'stock': {
      if (parseSwitch(ours) === undefined && facts.tier === 'suggested') {
        return { follows: by(servers), switches: { [APF_SWITCH]: spell(by(servers), servers) } };
      }
      if (by(ours)) return { follows: true, switches: { [APF_SWITCH]: spell(true, servers), [SWITCH]: null } };
      // An opt-out on our switch holds only if the server stops reverting too, which for two names it never does.
      const isFixed = FIXED_NAMES.includes(live.metadata.name);
      return { follows: false, switches: isFixed ? {} : { [APF_SWITCH]: spell(false, servers) } };
    }
    case 'custom': {
      // We can have set the server's switch to `false` only if our own switch is there too.
      const follows = by(ours ?? servers);
      return { follows, switches: { [SWITCH]: spell(follows, ours), [APF_SWITCH]: spell(false, servers) } };
    }
    case 'other': {
      const follows = parseBool(servers) === false ? by(servers) : by(ours);
      return { follows, switches: { [SWITCH]: spell(follows || parseBool(ours) === true, ours) } };
    }
  }
}

function withDefaults(kind: string, spec: Json | undefined): JsonObject {
  const limitResponse =
    valueAt(spec, ['limited', 'limitResponse', 'queuing']) === undefined
      ? {}
      : { queuing: { queues: 64, handSize: 8, queueLengthLimit: 50 } };
  const defaults: JsonObject =
    kind === 'FlowSchema'
      ? { matchingPrecedence: 1000 }
      : valueAt(spec, ['type']) === 'Exempt'
        ? { exempt: { nominalConcurrencyShares: 0, lendablePercent: 0 } }
        : { limited: { nominalConcurrencyShares: 30, lendablePercent: 0, limitResponse } };
  return mergeInto(defaults, withoutOmitted(isObject(spec) ? spec : {})) as JsonObject;
}

/** The server leaves out nulls, `false` and empty lists. */
function withoutOmitted(value: Json): Json {
  if (Array.isArray(value)) return value.map(withoutOmitted);
  if (!isObject(value)) return value;
  const isOmitted = (item: Json | undefined): boolean =>
    item === undefined || item === null || item === false || (Array.isArray(item) && item.length === 0);
  const entries = Object.entries(value).filter(([, item]) => !isOmitted(item));
  return Object.fromEntries(entries.map(([key, item]) => [key, withoutOmitted(item!)]));
}
