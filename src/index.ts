import type { KubeConfig } from '@kubernetes/client-node';
import type { Registry } from 'prom-client';
import { createBundle as create, type BundleSettings } from './bundle/create.ts';
import { iterableSource } from './bundle/iterable-source.ts';
import { warnOfLeftOut } from './bundle/left-out.ts';
import { loadBundle as load, type LoadOptions } from './bundle/load.ts';
import { once, plan as planOnce } from './commands/once.ts';
import { withDefaults, type Options, type Tuning } from './commands/options.ts';
import { remove as removeBundle } from './commands/remove.ts';
import { Instance, type Listeners } from './commands/run.ts';
import { status as readStatus, type Status } from './commands/status.ts';
import type { Access } from './kube/auth/credentials.ts';
import { isBundle, type Bundle as LoadedBundle } from './model/bundle.ts';
import { InputError, messageOf } from './model/errors.ts';
import { DEFAULT_STATE_NAMESPACE, isDnsLabel } from './model/names.ts';
import type { Report } from './model/outcome.ts';
import type { Logger } from './observe/log.ts';
import type { StateLocation } from './state/store.ts';

export type { ObjectStatus } from './commands/object-status.ts';
export { StartupError } from './commands/run.ts';
export type { Status } from './commands/status.ts';
export { InputError } from './model/errors.ts';
export type { ObjectReport, Outcome, Report } from './model/outcome.ts';
export type { Logger } from './observe/log.ts';

export type { BundleSettings, LoadOptions };

/** Made by `loadBundle` and `createBundle` only. */
export type Bundle = Readonly<Pick<LoadedBundle, 'name' | 'version' | 'revision' | 'stateNamespace' | 'objects'>>;

/** An installed bundle: a Bundle, its name, or its name and state namespace. */
export type Installation = string | { readonly name: string; readonly stateNamespace?: string };

export interface EnsureOptions extends Partial<Omit<Tuning, 'intervalMs'>> {
  /** Its current context is used. */
  kubeConfig: Pick<KubeConfig, 'getCurrentCluster' | 'getCurrentUser'>;
  signal?: AbortSignal;
  /** A pino logger fits. Without one, nothing is logged. */
  logger?: Logger;
}

export interface KeepOptions extends EnsureOptions, Partial<Pick<Tuning, 'intervalMs'>>, Listeners {
  /** New releases of the bundle. */
  updates?: AsyncIterable<Bundle>;
  /** Gets the `kube_ensure_*` metrics. */
  registry?: Registry;
}

export interface RemoveOptions extends EnsureOptions {
  keepObjects?: boolean;
  dryRun?: boolean;
}

/** Reads folders and files. It rejects with an InputError that lists every problem. */
export function loadBundle(paths: string | readonly string[], options?: LoadOptions): Promise<Bundle> {
  return load(paths, options);
}

/** Makes a bundle of objects that were built in code. It throws an InputError that lists every problem. */
export function createBundle(objects: Iterable<object>, settings: BundleSettings): Bundle {
  return create(objects, settings);
}

/**
 * As `kube-ensure once`. Trouble in the cluster is in the report; it rejects for bad input, or with the signal's
 * reason.
 */
export async function ensure(bundle: Bundle, given: EnsureOptions): Promise<Report> {
  const options = withDefaults(given);
  return once(checked(bundle, options), accessOf(given), options);
}

/** As `kube-ensure plan`: what `ensure` would do, with diffs. It writes nothing. */
export async function plan(bundle: Bundle, given: EnsureOptions): Promise<Report> {
  const options = withDefaults(given);
  return planOnce(checked(bundle, options), accessOf(given), options);
}

/**
 * As `kube-ensure run`. It resolves once the signal has stopped it, and rejects if startup fails or `updates` throws.
 */
export async function keep(bundle: Bundle, given: KeepOptions): Promise<void> {
  const options = withDefaults(given);
  const first = checked(bundle, options);
  const source = iterableSource(given.updates);
  const metrics = given.registry && (await import('./observe/metrics.ts')).createMetrics(first.name, given.registry);
  const listeners = { onReady: failSafe(given.onReady, options), onResult: failSafe(given.onResult, options) };
  const instance = new Instance(first, source, accessOf(given), { ...options, meter: metrics?.meter ?? {} }, listeners);
  const stopObserving = metrics?.observe(() => instance.stats());
  await instance.run().finally(stopObserving);
}

/** As `kube-ensure status`. It rejects if the bundle is not installed, or the cluster cannot be read. */
export async function status(bundle: Installation, given: EnsureOptions): Promise<Status & { ok: true }> {
  return { ok: true, ...(await readStatus(locationOf(bundle), accessOf(given), withDefaults(given))) };
}

/** As `kube-ensure remove`. Trouble in the cluster is in the report. */
export async function remove(bundle: Installation, given: RemoveOptions): Promise<Report> {
  return removeBundle(locationOf(bundle), accessOf(given), withDefaults(given), given);
}

function accessOf({ kubeConfig }: EnsureOptions): Access {
  const cluster = kubeConfig?.getCurrentCluster();
  if (!cluster || !URL.canParse(cluster.server)) throw new InputError('the option kubeConfig has no current cluster');
  return { cluster, user: kubeConfig.getCurrentUser() ?? { name: 'anonymous' } };
}

function checked(bundle: Bundle, { logger }: Options): LoadedBundle {
  if (!isBundle(bundle))
    throw new InputError('the bundle must come from createBundle, or from loadBundle and be awaited');
  warnOfLeftOut(logger, bundle);
  return bundle;
}

function locationOf(bundle: Installation): StateLocation {
  const { name, stateNamespace: given } = typeof bundle === 'string' ? { name: bundle } : { ...bundle };
  const stateNamespace = given === undefined ? DEFAULT_STATE_NAMESPACE : given;
  const isStateNamespaceAssumed = isBundle(bundle) ? bundle.isStateNamespaceAssumed : given === undefined;
  if ([name, stateNamespace].every((text) => typeof text === 'string' && isDnsLabel(text)))
    return { name, stateNamespace, isStateNamespaceAssumed };
  throw new InputError(
    'name the bundle with a Bundle, its name, or { name, stateNamespace }, in lower-case DNS labels',
  );
}

/** A callback that throws or rejects must stop no repair. */
function failSafe<T>(callback: ((value: T) => unknown) | undefined, { logger }: Options): (value: T) => void {
  const call = async (value: T): Promise<unknown> => await callback?.(value);
  return (value) => void call(value).catch((error) => logger.error({}, `a callback failed: ${messageOf(error)}`));
}
