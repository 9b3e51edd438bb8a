import { Command, CommanderError } from 'commander';
import { causeOf } from '../kube/open-files.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { printable } from '../util/text.ts';
import { VERSION } from '../model/version.ts';
import { DEFINITIONS, GROUPS } from './definitions.ts';
import { EXIT } from './exit.ts';
import { FLAGS, optionOf, readFlags, respell, type FlagName } from './flags.ts';
import { Invocation, type Environment } from './invocation.ts';

const NOTES = `
A path is a folder, a file, or - for standard input. With none:
$KUBE_ENSURE_BUNDLE, else the stock API Priority and Fairness bundle.
Every flag is also a variable, like KUBE_ENSURE_DEADLINE.

Exit codes: 0 done; 1 something could not be ensured; 2 bad usage, bundle or
kubeconfig; 3 the cluster does not match this bundle: see --exit-code, or
another revision is selected.`;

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
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .showHelpAfterError('(--help lists the commands and their flags)')
    .addHelpText('after', NOTES);

  const groups = Object.keys(GROUPS);
  const definitions = DEFINITIONS.toSorted((left, right) => groups.indexOf(left.group) - groups.indexOf(right.group));
  for (const { usage, summary, group, flags, helps, examples, action } of definitions) {
    const command = program
      .command(usage)
      .description(summary)
      .helpGroup(GROUPS[group])
      .showHelpAfterError(`Try: ${examples[0]}`);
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
