import { Command, CommanderError } from 'commander';
import { causeOf } from '../kube/open-files.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { printable } from '../util/text.ts';
import { VERSION } from '../model/version.ts';
import * as commands from './commands.ts';
import { FLAGS, optionOf, readFlags, respell, type FlagName } from './flags.ts';
import { Invocation, type Environment } from './invocation.ts';

interface Definition {
  usage: string;
  summary: string;
  /** The flags that matter to it. It takes the others too, so that one set of flags serves every command. */
  flags: FlagName[];
  /** For the flags that mean something else to it. */
  helps?: Partial<Record<FlagName, string>>;
  examples: string[];
  action: (invocation: Invocation) => Promise<number>;
}

const { EXIT } = commands;
const BUNDLE: FlagName[] = ['name', 'namespace', 'stateNamespace', 'bundleVersion', 'defaultTier'];
const POLICY: FlagName[] = ['adopt', 'noPrune', 'noHistory', 'allowMassPrune', 'allowDowngrade', 'owner'];
const LOGS: FlagName[] = ['logLevel', 'logFormat'];
const CLUSTER: FlagName[] = [
  'deadline',
  'concurrency',
  'kubeconfig',
  'context',
  'as',
  'requestTimeout',
  'serviceAccountDir',
  ...LOGS,
];

const NAMED = { namespace: "the named objects' namespace" };

const DEFINITIONS: Definition[] = [
  {
    usage: 'once [path...]',
    summary: 'ensure every object of a bundle, then exit',
    flags: [...BUNDLE, ...POLICY, 'wait', 'allowStandby', 'migrationSettle', 'output', ...CLUSTER],
    examples: [
      'kube-ensure once ./platform --name platform --wait',
      'helm template my-chart | kube-ensure once - --name my-chart',
    ],
    action: (invocation) => commands.onceOrPlan('once', invocation),
  },
  {
    usage: 'run [path...]',
    summary: 'ensure a bundle, then keep it in place until SIGTERM',
    flags: [...BUNDLE, ...POLICY, 'wait', 'interval', 'listen', 'migrationSettle', ...CLUSTER],
    examples: ['kube-ensure run /etc/kube-ensure --listen :8080'],
    action: commands.run,
  },
  {
    usage: 'plan [path...]',
    summary: 'show what once would do, with diffs, and write nothing',
    flags: [...BUNDLE, ...POLICY, 'exitCode', 'allowStandby', 'output', ...CLUSTER],
    examples: ['kube-ensure plan ./platform', 'kube-ensure plan ./platform --exit-code -o json'],
    action: (invocation) => commands.onceOrPlan('plan', invocation),
  },
  {
    usage: 'validate [path...]',
    summary: 'check a bundle without a cluster',
    flags: [...BUNDLE, 'output'],
    examples: ['kube-ensure validate ./platform', 'kustomize build overlays/prod | kube-ensure validate -'],
    action: commands.validate,
  },
  {
    usage: 'rbac [path...]',
    summary: 'print the least RBAC that a bundle needs',
    flags: ['serviceAccount', 'previous', 'anyName', 'noHistory', 'owner', ...BUNDLE, 'output'],
    examples: ['kube-ensure rbac ./platform --service-account kube-ensure/kube-ensure | kubectl apply -f -'],
    action: async (invocation) => (await import('./rbac.ts')).rbac(invocation),
  },
  {
    usage: 'manifests [path...]',
    summary: 'print all that it takes to keep a bundle from a pod',
    flags: [
      ...(['form', 'inject', 'image', 'replicas', 'memory', 'createNamespace', 'previous', 'anyName'] as const),
      ...[...BUNDLE, ...POLICY],
      ...(['wait', 'interval', 'deadline', 'output'] as const),
    ],
    examples: [
      'kube-ensure manifests ./platform | kubectl apply --server-side -f -',
      'helm template my-chart | kube-ensure manifests - --name my-chart --form job',
      'kube-ensure manifests ./platform --form sidecar --inject operator.yaml',
    ],
    action: async (invocation) => (await import('./manifests.ts')).manifests(invocation),
  },
  {
    usage: 'list',
    summary: 'show the bundles in a cluster, and what needs attention',
    flags: ['allNamespaces', 'stateNamespace', 'output', ...CLUSTER],
    examples: ['kube-ensure list', 'kube-ensure list -A'],
    action: async (invocation) => (await import('./list.ts')).list(invocation),
  },
  {
    usage: 'status [kind/name...]',
    summary: "show a bundle's health, and each object's owner",
    flags: ['name', 'namespace', 'stateNamespace', 'exitCode', 'output', ...CLUSTER],
    helps: { ...NAMED, exitCode: 'exit 3 if anything needs attention' },
    examples: ['kube-ensure status --name platform', 'kube-ensure status deploy/coredns -n kube-system'],
    action: async (invocation) => (await import('./status.ts')).status(invocation),
  },
  {
    usage: 'diff [kind/name...]',
    summary: "show the operator's edits, and what objects lack of the bundle",
    flags: ['name', 'namespace', 'stateNamespace', 'output', ...CLUSTER],
    helps: { namespace: "the named objects' namespace; with none named, only those in it" },
    examples: ['kube-ensure diff --name platform', 'kube-ensure diff --name dns deploy/coredns -n kube-system'],
    action: async (invocation) => (await import('./diff.ts')).diff(invocation),
  },
  {
    usage: 'pause [kind/name...]',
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
    summary: 'end a pause early',
    flags: ['name', 'namespace', 'stateNamespace', 'output', ...CLUSTER],
    helps: NAMED,
    examples: ['kube-ensure resume ds/agent -n kube-system', 'kube-ensure resume --name platform'],
    action: async (invocation) => (await import('./pause.ts')).resume(invocation),
  },
  {
    usage: 'history [id]',
    summary: 'show what was applied, overwritten and pruned',
    flags: ['name', 'stateNamespace', 'output', ...CLUSTER],
    examples: ['kube-ensure history --name platform', 'kube-ensure history 3f9c1a'],
    action: async (invocation) => (await import('./history.ts')).history(invocation),
  },
  {
    usage: 'undo <id>',
    summary: 'put an overwritten edit, or a pruned object, back',
    flags: ['name', 'stateNamespace', 'output', ...CLUSTER],
    examples: ['kube-ensure undo 3f9c1a'],
    action: async (invocation) => (await import('./history.ts')).undo(invocation),
  },
  {
    usage: 'remove',
    summary: "prune a bundle's objects, then its inventory",
    flags: ['name', 'stateNamespace', 'keepObjects', 'dryRun', 'output', ...CLUSTER],
    examples: ['kube-ensure remove --name platform', 'kube-ensure remove --name platform --keep-objects'],
    action: commands.remove,
  },
  {
    usage: 'migrate <resource.group>',
    summary: "rewrite a resource's objects in its current storage version",
    flags: ['migrationSettle', 'output', ...CLUSTER],
    examples: ['kube-ensure migrate httproutes.gateway.networking.k8s.io', 'kube-ensure migrate secrets'],
    action: commands.migrate,
  },
];

const NOTES = `
A path is a folder, a file, or - for standard input. With none: $KUBE_ENSURE_BUNDLE, else the stock
API Priority and Fairness bundle. Every flag is also a variable, like KUBE_ENSURE_DEADLINE.

Exit codes: 0 done; 1 something could not be ensured; 2 bad usage, bundle or kubeconfig;
3 the cluster does not match this bundle, and nothing was written.`;

const VERSION_ALONE =
  "--version prints kube-ensure's own version, and takes no other arguments; a bundle's version goes in its Bundle document, or in --bundle-version";
const HELP_ALONE = '--help was given with other arguments, so nothing was done';

/** Runs a command line, and gives the exit code. */
export async function runProgram(commandLine: readonly string[], environment: Environment): Promise<number> {
  const { words, switchedOff } = respell(commandLine);
  let invocation: Invocation | undefined;
  let exitCode: number = EXIT.done;

  // Exit 0 means done, so a command line that also asks for work cannot end in just the help or the version.
  const hasCommand = words.some((word) => DEFINITIONS.some(({ usage }) => usage.split(' ')[0] === word));
  const asksForWork = words.length > (hasCommand ? 2 : 1);

  const program = new Command('kube-ensure')
    .description("Keeps a cluster's baseline configuration in place.")
    .on('option:version', () => {
      if (asksForWork) throw new InputError(VERSION_ALONE);
    })
    .version(VERSION)
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(text.split('\n').map(printable).join('\n')) })
    .showHelpAfterError('(--help lists the commands and their flags)')
    .addHelpText('after', NOTES);

  for (const { usage, summary, flags, helps, examples, action } of DEFINITIONS) {
    const command = program.command(usage).description(summary).showHelpAfterError(`Try: ${examples[0]}`);
    // Only the command that is named needs its flags.
    const isNamed = words.includes(command.name());
    for (const name of isNamed ? new Set([...flags, ...(Object.keys(FLAGS) as FlagName[])]) : flags.slice(0, 1)) {
      const option = optionOf(name).hideHelp(!flags.includes(name));
      option.description = helps?.[name] ?? option.description;
      command.addOption(option);
    }
    command.addHelpText('after', ['\nExamples:', ...examples.map((example) => `  ${example}`)].join('\n'));
    command.action(async () => {
      invocation = new Invocation(
        command.name(),
        command.args,
        readFlags(command.opts(), switchedOff, process.env),
        environment,
      );
      // Any other flag can be ignored, but whoever passes this one counts on nothing being written.
      if (invocation.flags.dryRun && !flags.includes('dryRun'))
        throw new InputError(
          `${command.name()} has no --dry-run, so nothing was done: \`kube-ensure plan\` shows what once would do`,
        );
      exitCode = await action(invocation);
    });
  }

  try {
    await program.parseAsync(words, { from: 'user' });
    return exitCode;
  } catch (error) {
    if (!(error instanceof CommanderError)) return report(error, invocation);
    if (error.code === 'commander.helpDisplayed' && asksForWork) return report(new InputError(HELP_ALONE), invocation);
    return error.exitCode === 0 ? EXIT.done : EXIT.badInput;
  }
}

function report(error: unknown, invocation: Invocation | undefined): number {
  invocation?.console.clear();
  if (invocation && error instanceof ClusterError) {
    invocation.logger.error({}, error.message);
    return EXIT.failed;
  }
  // Bad input is for a person to read, so it is plain text unless JSON logs were asked for by name.
  const isInput = error instanceof InputError;
  for (const problem of isInput ? error.problems : [causeOf(error)]) {
    if (invocation?.flags.logFormat === 'json') invocation.logger.error({}, problem);
    else process.stderr.write(`error: ${printable(problem)}\n`);
  }
  if (!isInput) invocation?.logger.debug({ stack: (error as Error).stack }, 'where it happened');
  return isInput ? EXIT.badInput : EXIT.failed;
}
