import path from 'node:path';
import type { LoadOptions } from '../bundle/load.ts';
import { readDocuments } from '../bundle/read.ts';
import { withDefaults, type Options } from '../commands/options.ts';
import type { Access } from '../kube/auth/credentials.ts';
import { resolveAccess } from '../kube/auth/kubeconfig.ts';
import { LONGEST_MS } from '../model/duration.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { DEFAULT_STATE_NAMESPACE } from '../model/names.ts';
import { stringifyJson } from '../util/json.ts';
import { printableJson } from '../util/text.ts';
import { createLogger, type Logger } from '../observe/log.ts';
import type { Meter } from '../observe/meter.ts';
import type { StateLocation } from '../state/store.ts';
import type { FlagName, Flags, Given } from './flags.ts';
import { Console, hanging, painterFor, type Paint } from './terminal.ts';

export interface Environment {
  /** Ends with SIGTERM or SIGINT. */
  signal: AbortSignal;
  /** Where the executable is. */
  programFolder: string;
}

const SERVICE_ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';

/** One use of a command: its flags, and what they stand for. */
export class Invocation {
  readonly flags: Flags;
  readonly operands: string[];
  readonly logger: Logger;
  readonly console = new Console(process.stderr);
  private readonly words: Given['words'];
  private readonly environment: Environment;
  private resolved: Access | undefined;

  constructor(command: string, operands: string[], { flags, words }: Given, environment: Environment) {
    this.flags = flags;
    this.words = words;
    this.operands = operands;
    this.environment = environment;
    const format = flags.logFormat ?? (process.stderr.isTTY ? 'text' : 'json');
    const style = format === 'text' && command === 'run' ? 'timed text' : format;
    // Their causes and ways out run to several lines.
    const isWrapped =
      style === 'text' && process.stderr.isTTY && ['install', 'rollback', 'uninstall'].includes(command);
    const writeWrapped = (text: string): void =>
      this.console.write(
        `${text
          .trimEnd()
          .split('\n')
          .flatMap((line, at) => (at === 0 ? hanging(line) : line))
          .join('\n')}\n`,
      );
    this.logger = createLogger(flags.logLevel ?? 'info', style, isWrapped ? writeWrapped : this.console.write);
  }

  get programFolder(): string {
    return this.environment.programFolder;
  }

  get usesShippedBundle(): boolean {
    return this.operands.length === 0 && !process.env.KUBE_ENSURE_BUNDLE;
  }

  get paths(): string[] {
    return this.operands.length > 0
      ? this.operands
      : [process.env.KUBE_ENSURE_BUNDLE || path.join(this.programFolder, '..', 'bootstrap')];
  }

  get loadOptions(): LoadOptions {
    const { name, namespace, stateNamespace, bundleVersion, defaultTier } = this.flags;
    return { name, namespace, stateNamespace, defaultTier, version: bundleVersion };
  }

  get location(): StateLocation {
    const { name, stateNamespace } = this.flags;
    if (name === undefined) throw new InputError('which bundle? Name it with --name');
    return {
      name,
      stateNamespace: stateNamespace ?? DEFAULT_STATE_NAMESPACE,
      isStateNamespaceAssumed: !stateNamespace,
    };
  }

  /** Those of these flags that were given, for another command line. */
  wordsFor(names: readonly FlagName[]): string[] {
    return names.flatMap((name) => this.words[name] ?? []);
  }

  /** Read once, as a kubeconfig may be a pipe. */
  access(): Access {
    const { serviceAccountDir = SERVICE_ACCOUNT_DIR } = this.flags;
    return (this.resolved ??= resolveAccess({ ...this.flags, serviceAccountDir }, process.env, readDocuments));
  }

  options(meter: Meter = {}): Options {
    const { flags } = this;
    const { concurrency, wait, adopt, allowMassPrune, allowDowngrade, allowStandby, owner } = flags;
    return withDefaults({
      concurrency,
      wait,
      adopt,
      allowMassPrune,
      allowDowngrade,
      allowStandby,
      owner,
      meter,
      deadlineMs: flags.deadline,
      intervalMs: flags.interval,
      requestTimeoutMs: flags.requestTimeout === 0 ? LONGEST_MS : flags.requestTimeout,
      migrationSettleMs: flags.migrationSettle,
      prune: !flags.noPrune,
      history: !flags.noHistory,
      logger: this.logger,
      signal: this.environment.signal,
    });
  }

  /** A bar on a terminal. Elsewhere only a migration, which may take many minutes, logs its progress. */
  progressMeter(): Meter {
    const { console, logger } = this;
    return {
      onProgress: (progress) => console.progress(progress, progress.activity === 'ensuring' ? undefined : logger),
      onWaiting: (activity) => console.waiting(activity, logger),
    };
  }

  /** Writes the result to standard output, in the format that was asked for. */
  print(document: object, asText: (paint: Paint) => string[]): void {
    this.console.clear();
    const text =
      this.flags.output === 'json'
        ? printableJson(stringifyJson(document, 2))
        : asText(painterFor(process.stdout, process.env)).join('\n');
    // When a disk fills up, the write that is cut short succeeds, and only the next one fails.
    process.stdout.write(text);
    process.stdout.write('\n');
  }
}

/** `-o json` prints a document on exit 1 too. */
export function failAs(invocation: Invocation, subject: object): (error: unknown) => never {
  return (error) => {
    if (error instanceof ClusterError && invocation.flags.output === 'json') {
      invocation.print({ ...subject, ok: false, reason: error.message }, () => []);
    }
    throw error;
  };
}
