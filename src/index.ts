import type { KubeConfig } from '@kubernetes/client-node';
import { warnOfLeftOut } from './bundle/left-out.ts';
import { loadBundle as load, type LoadOptions } from './bundle/load.ts';
import { Keeper } from './ensure/keep.ts';
import { ensureOnce } from './ensure/once.ts';
import { withDefaults, type Tuning } from './ensure/options.ts';
import type { Access } from './kube/credentials.ts';
import type { Bundle as LoadedBundle } from './model/bundle.ts';
import { InputError } from './model/errors.ts';
import type { Report } from './model/outcome.ts';
import type { Logger } from './observe/log.ts';

export { InputError } from './model/errors.ts';
export type { ObjectReport, Outcome, Report } from './model/outcome.ts';
export type { Logger } from './observe/log.ts';

export type { LoadOptions };

/** Made by `loadBundle` only. */
export type Bundle = Readonly<Pick<LoadedBundle, 'name' | 'version' | 'revision'>>;

export interface EnsureOptions extends Partial<Omit<Tuning, 'intervalMs'>> {
  /** Its current context is used. */
  kubeConfig: Pick<KubeConfig, 'getCurrentCluster' | 'getCurrentUser'>;
  signal?: AbortSignal;
  /** A pino logger fits. Without one, nothing is logged. */
  logger?: Logger;
}

export interface KeepOptions extends EnsureOptions, Partial<Pick<Tuning, 'intervalMs'>> {
  /** Called once, when startup has succeeded. */
  onReady?: () => void;
}

/** Reads folders and files. It rejects with an InputError that lists every problem. */
export function loadBundle(paths: string | readonly string[], options?: LoadOptions): Promise<Bundle> {
  return load(paths, options);
}

/** As `kube-ensure once`. Trouble in the cluster is in the report; it rejects for bad input, or with the signal's reason. */
export async function ensure(bundle: Bundle, options: EnsureOptions): Promise<Report> {
  return ensureOnce('once', loaded(bundle, options), accessOf(options), withDefaults(options));
}

/** As `kube-ensure plan`: what `ensure` would do, with diffs. It writes nothing. */
export async function plan(bundle: Bundle, options: EnsureOptions): Promise<Report> {
  return ensureOnce('plan', loaded(bundle, options), accessOf(options), withDefaults(options));
}

/** As `kube-ensure run`. It resolves once the signal has stopped it, and rejects only if startup fails. */
export async function keep(bundle: Bundle, options: KeepOptions): Promise<void> {
  await new Keeper(loaded(bundle, options), accessOf(options), withDefaults(options)).run(options.onReady);
}

function accessOf({ kubeConfig }: EnsureOptions): Access {
  const cluster = kubeConfig?.getCurrentCluster();
  if (!cluster || !URL.canParse(cluster.server)) throw new InputError('the option kubeConfig has no current cluster');
  return { cluster, user: kubeConfig.getCurrentUser() ?? { name: 'anonymous' } };
}

function loaded(bundle: Bundle, { logger }: EnsureOptions): LoadedBundle {
  if (!('manifests' in bundle)) throw new InputError('the bundle must come from loadBundle, and be awaited');
  if (logger) warnOfLeftOut(logger, bundle as LoadedBundle);
  return bundle as LoadedBundle;
}
