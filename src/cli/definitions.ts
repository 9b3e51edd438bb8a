import type { FlagName } from './flags.ts';
import type { Invocation } from './invocation.ts';

interface Definition {
  usage: string;
  summary: string;
  group: keyof typeof GROUPS;
  /** The flags that matter to it. It takes the others too, so that one set of flags serves every command. */
  flags: FlagName[];
  /** For the flags that mean something else to it. */
  helps?: Partial<Record<FlagName, string>>;
  examples: string[];
  action: (invocation: Invocation) => Promise<number>;
}

/** The commands, by who uses them. */
export const GROUPS = {
  author: 'If you write a bundle:',
  installer: 'If you install it:',
  operator: 'If you operate the cluster:',
  pod: 'In a pod or a script:',
};

const BUNDLE: FlagName[] = ['name', 'namespace', 'stateNamespace', 'bundleVersion', 'defaultTier'];
const POLICY: FlagName[] = ['adopt', 'noPrune', 'noHistory', 'allowMassPrune', 'allowDowngrade', 'owner'];
const LOGS: FlagName[] = ['logLevel', 'logFormat'];
const CLUSTER: FlagName[] = [
  'deadline',
  'concurrency',
  'kubeconfig',
  'kuberc',
  'context',
  'as',
  'requestTimeout',
  'serviceAccountDir',
  ...LOGS,
];

const POD: FlagName[] = [
  'hostNetwork',
  'apiServer',
  'podSpec',
  'form',
  'inject',
  'image',
  'replicas',
  'memory',
  'anyName',
];

const NAMED = { namespace: "the named objects' namespace" };

export const DEFINITIONS: Definition[] = [
  {
    usage: 'install [path...]',
    group: 'installer',
    summary: 'install or upgrade a bundle, and the pods that keep it',
    flags: [...POD, 'detach', ...BUNDLE, ...POLICY, 'wait', 'interval', 'output', ...CLUSTER],
    examples: ['kube-ensure install ./platform --name platform', 'kube-ensure install ./cni --name cni --host-network'],
    action: async (invocation) => (await import('./install.ts')).install(invocation),
  },
  {
    usage: 'rollback',
    group: 'installer',
    summary: 'install an earlier release again, from the cluster',
    flags: ['to', 'detach', 'name', 'stateNamespace', 'allowMassPrune', 'output', ...CLUSTER],
    examples: ['kube-ensure rollback --name platform', 'kube-ensure rollback --name platform --to 1.4.0'],
    action: async (invocation) => (await import('./install.ts')).rollback(invocation),
  },
  {
    usage: 'uninstall',
    group: 'installer',
    summary: 'stop the pods, remove the bundle, and delete what install made',
    flags: ['name', 'stateNamespace', 'keepObjects', 'noHistory', 'dryRun', 'output', ...CLUSTER],
    helps: { noHistory: 'keep no values of the Secrets that it deletes' },
    examples: ['kube-ensure uninstall --name platform', 'kube-ensure uninstall --name platform --keep-objects'],
    action: async (invocation) => (await import('./install.ts')).uninstall(invocation),
  },
  {
    usage: 'once [path...]',
    group: 'pod',
    summary: 'ensure every object of a bundle, then exit',
    flags: [...BUNDLE, ...POLICY, 'wait', 'allowStandby', 'migrationSettle', 'output', ...CLUSTER],
    examples: [
      'kube-ensure once ./platform --name platform --wait',
      'helm template my-chart | kube-ensure once - --name my-chart',
    ],
    action: async (invocation) => (await import('./once.ts')).onceOrPlan('once', invocation),
  },
  {
    usage: 'run [path...]',
    group: 'pod',
    summary: 'ensure a bundle, then keep it in place until SIGTERM',
    flags: [...BUNDLE, ...POLICY, 'wait', 'interval', 'listen', 'migrationSettle', ...CLUSTER],
    examples: ['kube-ensure run /etc/kube-ensure --listen :8080'],
    action: async (invocation) => (await import('./run.ts')).run(invocation),
  },
  {
    usage: 'plan [path...]',
    group: 'installer',
    summary: 'show what once would do, with diffs, and write nothing',
    flags: [...BUNDLE, ...POLICY, 'summary', 'exitCode', 'allowStandby', 'output', ...CLUSTER],
    examples: ['kube-ensure plan ./platform', 'kube-ensure plan ./platform --exit-code -o json'],
    action: async (invocation) => (await import('./once.ts')).onceOrPlan('plan', invocation),
  },
  {
    usage: 'validate [path...]',
    group: 'author',
    summary: 'check a bundle without a cluster',
    flags: ['print', ...BUNDLE, 'output'],
    examples: [
      'kube-ensure validate ./platform',
      'kube-ensure validate ./vendor ./site --print',
      'kustomize build overlays/prod | kube-ensure validate -',
    ],
    action: async (invocation) => (await import('./validate.ts')).validate(invocation),
  },
  {
    usage: 'rbac [path...]',
    group: 'author',
    summary: 'print the RBAC that a bundle needs',
    flags: ['serviceAccount', 'createNamespace', 'previous', 'anyName', 'noHistory', 'owner', ...BUNDLE, 'output'],
    examples: [
      'kube-ensure rbac ./platform --service-account kube-ensure/kube-ensure | kubectl apply --server-side -f -',
    ],
    action: async (invocation) => (await import('./rbac.ts')).rbac(invocation),
  },
  {
    usage: 'manifests [path...]',
    group: 'installer',
    summary: 'print all that it takes to keep a bundle from a pod',
    flags: [...POD, 'createNamespace', 'previous', ...BUNDLE, ...POLICY, 'wait', 'interval', 'deadline', 'output'],
    examples: [
      'kube-ensure manifests ./platform | kubectl apply --server-side -f -',
      'helm template my-chart | kube-ensure manifests - --name my-chart --form job',
      'kube-ensure manifests ./platform --form sidecar --inject operator.yaml',
    ],
    action: async (invocation) => (await import('./manifests.ts')).manifests(invocation),
  },
  {
    usage: 'list',
    group: 'operator',
    summary: 'show the bundles in a cluster, and what needs attention',
    flags: ['allNamespaces', 'stateNamespace', 'output', ...CLUSTER],
    examples: ['kube-ensure list', 'kube-ensure list -A'],
    action: async (invocation) => (await import('./list.ts')).list(invocation),
  },
  {
    usage: 'status [kind/name...]',
    group: 'operator',
    summary: "show a bundle's health, and each object's owner",
    flags: ['name', 'namespace', 'stateNamespace', 'exitCode', 'output', ...CLUSTER],
    helps: { ...NAMED, exitCode: 'exit 3 if anything needs attention' },
    examples: ['kube-ensure status --name platform', 'kube-ensure status deploy/coredns -n kube-system'],
    action: async (invocation) => (await import('./status.ts')).status(invocation),
  },
  {
    usage: 'diff [kind/name...]',
    group: 'operator',
    summary: "show the operator's edits, and what objects lack of the bundle",
    flags: ['name', 'namespace', 'stateNamespace', 'output', ...CLUSTER],
    helps: { namespace: "the named objects' namespace; with none named, only those in it" },
    examples: ['kube-ensure diff --name platform', 'kube-ensure diff --name dns deploy/coredns -n kube-system'],
    action: async (invocation) => (await import('./diff.ts')).diff(invocation),
  },
  {
    usage: 'resolve <kind/name>',
    group: 'operator',
    summary: "settle an object's conflicts with the release",
    flags: ['take', 'field', 'name', 'namespace', 'stateNamespace', 'noHistory', 'output', ...CLUSTER],
    helps: { namespace: "the object's namespace", noHistory: 'keep no record of your values for undo' },
    examples: [
      'kube-ensure resolve cm/coredns -n kube-system --take mine',
      'kube-ensure resolve deploy/web --take release --field /spec/replicas',
    ],
    action: async (invocation) => (await import('./resolve.ts')).resolve(invocation),
  },
  {
    usage: 'export [kind/name...]',
    group: 'operator',
    summary: "print the operator's edits as an Overlay",
    flags: ['name', 'namespace', 'stateNamespace', 'output', ...CLUSTER],
    helps: { namespace: "the named objects' namespace; with none named, only those in it" },
    examples: ['kube-ensure export --name platform > site/edits.yaml', 'kube-ensure export cm/coredns -n kube-system'],
    action: async (invocation) => (await import('./export.ts')).exportOverlay(invocation),
  },
  {
    usage: 'pause [kind/name...]',
    group: 'operator',
    summary: 'leave objects, or the whole bundle, alone for a while',
    flags: ['for', 'reason', 'name', 'namespace', 'stateNamespace', 'output', ...CLUSTER],
    helps: NAMED,
    examples: [
      'kube-ensure pause --for 2h --reason "hot-fix" ds/agent -n kube-system',
      'kube-ensure pause --for 30m --name platform',
    ],
    action: async (invocation) => (await import('./pause.ts')).pause(invocation),
  },
  {
    usage: 'resume [kind/name...]',
    group: 'operator',
    summary: 'end a pause early',
    flags: ['name', 'namespace', 'stateNamespace', 'output', ...CLUSTER],
    helps: NAMED,
    examples: ['kube-ensure resume ds/agent -n kube-system', 'kube-ensure resume --name platform'],
    action: async (invocation) => (await import('./pause.ts')).resume(invocation),
  },
  {
    usage: 'history [id]',
    group: 'operator',
    summary: 'show what was applied, overwritten and pruned',
    flags: ['name', 'stateNamespace', 'output', ...CLUSTER],
    examples: ['kube-ensure history --name platform', 'kube-ensure history 3f9c1a'],
    action: async (invocation) => (await import('./history.ts')).history(invocation),
  },
  {
    usage: 'undo <id>',
    group: 'operator',
    summary: 'put an overwritten edit, or a pruned object, back',
    flags: ['name', 'stateNamespace', 'output', ...CLUSTER],
    examples: ['kube-ensure undo 3f9c1a'],
    action: async (invocation) => (await import('./history.ts')).undo(invocation),
  },
  {
    usage: 'remove',
    group: 'pod',
    summary: "prune a bundle's objects, then its inventory",
    flags: ['name', 'stateNamespace', 'keepObjects', 'noHistory', 'dryRun', 'output', ...CLUSTER],
    helps: { noHistory: 'keep no values of the Secrets that it deletes' },
    examples: ['kube-ensure remove --name platform', 'kube-ensure remove --name platform --keep-objects'],
    action: async (invocation) => (await import('./remove.ts')).remove(invocation),
  },
  {
    usage: 'migrate <resource.group>',
    group: 'pod',
    summary: "rewrite a resource's objects in its current storage version",
    flags: ['migrationSettle', 'output', ...CLUSTER],
    examples: ['kube-ensure migrate httproutes.gateway.networking.k8s.io', 'kube-ensure migrate secrets'],
    action: async (invocation) => (await import('./migrate.ts')).migrate(invocation),
  },
];
