import { Option } from 'commander';
import { dnsLabelFault, versionFault } from '../bundle/settings.ts';
import { FORMS } from '../deploy/settings.ts';
import { TIERS } from '../model/bundle.ts';
import { parseOwner } from '../model/owner.ts';
import { parseDuration } from '../model/duration.ts';
import { InputError } from '../model/errors.ts';
import { parseBool } from '../model/names.ts';
import { quote, suggest } from '../util/text.ts';
import { LOG_LEVELS } from '../observe/log.ts';
import { MAX_PAUSE_MS, MAX_REASON_LENGTH } from '../policy/pause.ts';
import type { Endpoint } from '../observe/probes.ts';

interface Flag<T> {
  /** As commander takes it. */
  usage: string;
  help: string;
  parse: (text: string) => T;
  /** Given several times, all count. Of any other flag, the last does. */
  repeats?: true;
}

const refuse = (text: string, wayOut: string): never => {
  throw new InputError(`${quote(text)} will not do: ${wayOut}`);
};

const text = (value: string): string => value;
const yesOrNo = (value: string): boolean => parseBool(value) ?? refuse(value, 'use true or false');
const without =
  (faultOf: (value: string) => string | false) =>
  (value: string): string =>
    faultOf(value) ? refuse(value, faultOf(value) as string) : value;
const dnsLabel = without(dnsLabelFault);
const period = (value: string): number =>
  parseDuration(value) >= 1 ? parseDuration(value) : refuse(value, 'use 1ms or more');
const count = (value: string): number =>
  /^[1-9]\d{0,3}$/.test(value) ? Number(value) : refuse(value, 'use a number from 1 to 9999');
const oneOf =
  <T extends string>(...choices: T[]) =>
  (value: string): T =>
    choices.includes(value as T) ? (value as T) : refuse(value, suggest(value, choices));

function pauseLength(value: string): number {
  const milliseconds = parseDuration(value);
  return milliseconds >= 1000 && milliseconds <= MAX_PAUSE_MS ? milliseconds : refuse(value, 'use 1s to 24h');
}

const reason = (value: string): string =>
  value.length <= MAX_REASON_LENGTH ? value : refuse(value, `use at most ${MAX_REASON_LENGTH} characters`);

function endpoint(value: string): Endpoint {
  if (value.startsWith('/')) return { path: value };
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]*)):(\d{1,5})$/.exec(value) ?? [];
  if (!port || Number(port) > 65535) refuse(value, 'use HOST:PORT, like 127.0.0.1:8080, or :8080 for every interface');
  return { host: bracketed ?? plain ?? '', port: Number(port) };
}

function serviceAccount(value: string): { namespace: string; name: string } {
  const [, namespace, name] = /^([a-z\d][-a-z\d]*)\/([a-z\d][-a-z\d.]*)$/.exec(value) ?? [];
  return namespace && name ? { namespace, name } : refuse(value, 'use NAMESPACE/NAME');
}

const image = (value: string): string =>
  /^[\w][-\w.:/@]*$/.test(value) ? value : refuse(value, 'name an image, like kube-ensure:0.2.0');

function apiServer(value: string): string {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  return url?.protocol === 'https:' && url.href === `${url.origin}/`
    ? url.origin
    : refuse(value, 'write it like https://10.0.0.1:6443, with no path');
}

function mebibytes(value: string): number {
  const [, amount, unit] = /^([1-9]\d{0,5})(Mi|Gi)$/.exec(value) ?? [];
  const mib = Number(amount) * (unit === 'Gi' ? 1024 : 1);
  return mib >= 128 ? mib : refuse(value, 'write it like 512Mi or 2Gi, and give it at least 128Mi');
}

const flag = <T>(usage: string, help: string, parse: (text: string) => T): Flag<T> => ({ usage, help, parse });

export const FLAGS = {
  name: flag('--name <name>', "the bundle's name, in place of the Bundle document's", dnsLabel),
  namespace: flag('-n, --namespace <name>', 'for namespaced objects that name none (default: default)', dnsLabel),
  stateNamespace: flag(
    '--state-namespace <name>',
    'for the inventory and the pods (default: kube-ensure or kube-ensure-NAME)',
    dnsLabel,
  ),
  bundleVersion: flag('--bundle-version <version>', "the bundle's version, like 1.4.0", without(versionFault)),
  defaultTier: flag('--default-tier <tier>', 'for objects that have none (default: suggested)', oneOf(...TIERS)),

  deadline: flag('--deadline <duration>', 'how long to keep trying (default: 5m)', period),
  interval: flag('--interval <duration>', 'the time between full passes (default: 1m)', period),
  listen: flag(
    '--listen <host:port>',
    'serve /livez, /readyz and /metrics there, or on the socket with this path',
    endpoint,
  ),
  concurrency: flag('--concurrency <count>', 'requests in flight (default: 16)', count),
  wait: flag('--wait', 'also wait until workloads are ready', yesOrNo),
  adopt: flag('--adopt', 'take objects that this bundle never kept, even from another bundle', yesOrNo),
  noPrune: flag('--no-prune', 'leave objects that have left the bundle', yesOrNo),
  noHistory: flag('--no-history', 'store no manifests, which merge and diff need, and no history', yesOrNo),
  allowMassPrune: flag('--allow-mass-prune', 'prune even most of the bundle, or all of it', yesOrNo),
  allowDowngrade: flag('--allow-downgrade', 'replace a higher version that no instance holds', yesOrNo),
  allowStandby: flag('--allow-standby', 'exit 0, not 3, when another revision is selected', yesOrNo),
  migrationSettle: flag(
    '--migration-settle <duration>',
    'the wait for writes in flight before a migration (default: 60s)',
    parseDuration,
  ),
  owner: flag('--owner <kind/namespace/name>', 'make what could be pruned a dependent of this object', (value) => {
    parseOwner(value);
    return value;
  }),

  exitCode: flag('--exit-code', 'exit 3 if anything would change, or cannot follow', yesOrNo),
  summary: flag('--summary', 'print only the summary, without the diffs', yesOrNo),
  print: flag('--print', 'print the manifests, as the Overlays leave them', yesOrNo),
  dryRun: flag('--dry-run', 'show what would go, and write nothing', yesOrNo),
  allNamespaces: flag('-A, --all-namespaces', 'look in every namespace, not just the state namespace', yesOrNo),
  for: flag('--for <duration>', 'how long, at most 24h', pauseLength),
  reason: flag('--reason <text>', 'why, for whoever comes across the pause', reason),
  take: flag('--take <side>', 'whose value stays: release or mine', oneOf('release', 'mine')),
  field: {
    ...flag('--field <pointer>', 'settle only this conflict, like /data/Corefile; may be repeated', (it) => [it]),
    repeats: true as const,
  },
  keepObjects: flag('--keep-objects', 'only let go of the objects, and delete none', yesOrNo),
  serviceAccount: flag('--service-account <namespace/name>', 'who gets the permissions', serviceAccount),
  previous: {
    ...flag('--previous <path>', 'also cover an earlier release whose RBAC is gone; may be repeated', (path) => [path]),
    repeats: true as const,
  },
  anyName: flag('--any-name', "allow any name within the bundle's kinds and namespaces", yesOrNo),

  form: flag('--form <form>', 'deployment, job, sidecar or init-container (default: deployment)', oneOf(...FORMS)),
  inject: flag('--inject <file>', 'the workload that gets the sidecar or the init container', text),
  image: flag(
    '--image <image>',
    'your own image of kube-ensure (default: Node.js, with the program in a Secret)',
    image,
  ),
  replicas: flag('--replicas <count>', 'of the Deployment (default: 2)', count),
  memory: flag('--memory <size>', "the container's limit, like 512Mi (default: to fit the bundle)", mebibytes),
  hostNetwork: flag('--host-network', 'let the pod run with no pod network, cluster DNS or kube-proxy', yesOrNo),
  apiServer: flag('--api-server <url>', "the API server's address for the pod, in place of its Service", apiServer),
  podSpec: flag('--pod-spec <file>', 'a partial pod spec to merge in', text),
  detach: flag('--detach', 'do not wait for the pods', yesOrNo),
  to: flag('--to <revision>', 'the revision or version to go back to (default: the one before)', text),
  createNamespace: flag(
    '--create-namespace',
    'also print the Namespaces that are needed, for a first install',
    yesOrNo,
  ),

  kubeconfig: flag('--kubeconfig <file>', "(default: $KUBECONFIG, ~/.kube/config, the pod's service account)", text),
  kuberc: flag('--kuberc <file>', 'says which credential plugins may run (default: $KUBERC, ~/.kube/kuberc)', text),
  context: flag('--context <name>', "the kubeconfig's context to use", text),
  as: flag('--as <user>', 'the user to impersonate', text),
  requestTimeout: flag('--request-timeout <duration>', 'for one request; 0 for none (default: 30s)', (value) =>
    parseDuration(/^\d+$/.test(value) ? `${value}s` : value),
  ),
  serviceAccountDir: flag(
    '--service-account-dir <folder>',
    "where a pod's token and ca.crt are, if not in the usual place",
    text,
  ),

  output: flag('-o, --output <format>', 'text or json (default: text)', oneOf('text', 'json')),
  logLevel: flag('--log-level <level>', 'debug, info, warn, error or silent (default: info)', oneOf(...LOG_LEVELS)),
  logFormat: flag(
    '--log-format <format>',
    'text or json (default: text on a terminal, else json)',
    oneOf('text', 'json'),
  ),
};

export type FlagName = keyof typeof FLAGS;
export type Flags = { [Name in FlagName]?: ReturnType<(typeof FLAGS)[Name]['parse']> };

export interface Given {
  flags: Flags;
  /** Each as one word of a command line. */
  words: Partial<Record<FlagName, string>>;
}

const longNameOf = (name: FlagName): string => /--[a-z-]+/.exec(FLAGS[name].usage)![0];
const variableOf = (name: FlagName): string =>
  `KUBE_ENSURE${longNameOf(name).slice(1).replaceAll('-', '_').toUpperCase()}`;

export function optionOf(name: FlagName): Option {
  const option = new Option(FLAGS[name].usage, FLAGS[name].help);
  // `--no-prune` is a flag like any other here, not the opposite of a `--prune`.
  option.negate = false;
  if (FLAGS[name].repeats) option.argParser((value, earlier: string[] = []) => [...earlier, value]);
  return option;
}

/** kubectl's users write `--wait=true` and `-o=json`, which commander does not read. */
export function respell(words: readonly string[]): { words: string[]; switchedOff: string[] } {
  const switches = (Object.keys(FLAGS) as FlagName[]).filter((name) => FLAGS[name].parse === yesOrNo).map(longNameOf);
  const switchedOff: string[] = [];
  const respelt = words.flatMap((word) => {
    const [, name = '', value = ''] = /^(--[a-z-]+|-[a-z])=(.*)$/s.exec(word) ?? [];
    if (name.length === 2) return [name, value];
    if (name === '--dry-run' && ['server', 'client'].includes(value)) return [name];
    if (!switches.includes(name) || parseBool(value) === undefined) return [word];
    if (!parseBool(value)) switchedOff.push(name);
    return [name];
  });
  return { words: respelt, switchedOff };
}

/** The command line wins over the environment. Every bad value is reported at once. */
export function readFlags(
  given: Record<string, string | string[] | true | undefined>,
  switchedOff: string[],
  env: NodeJS.ProcessEnv,
): Given {
  const flags: Record<string, unknown> = {};
  const words: Given['words'] = {};
  const problems: string[] = [];
  for (const name of Object.keys(FLAGS) as FlagName[]) {
    const typed = switchedOff.includes(longNameOf(name)) ? 'false' : given[name]?.toString();
    const value = typed ?? (env[variableOf(name)] || undefined);
    try {
      if (value === undefined) continue;
      const { parse } = FLAGS[name];
      const repeated = given[name];
      flags[name] = Array.isArray(repeated) ? repeated.flatMap<unknown>(parse) : parse(value);
      words[name] = flags[name] === true ? longNameOf(name) : `${longNameOf(name)}=${value}`;
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      problems.push(`${typed === undefined ? variableOf(name) : longNameOf(name)}: ${error.message}`);
    }
  }
  if (problems.length > 0) throw new InputError(problems);
  return { flags, words };
}
