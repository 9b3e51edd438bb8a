import type { DesiredSet } from '../desired/desired-set.ts';
import type { Namespaces } from '../kube/namespaces.ts';
import { isTemplate } from '../model/bundle.ts';
import { AbsentError, ClusterError, InputError } from '../model/errors.ts';
import { groupKindOf, isNamespace } from '../model/object.ts';
import type { Request } from '../reconcile/request.ts';
import { errorOf, type Result } from '../reconcile/result.ts';

export interface ResolverOptions {
  desired: () => DesiredSet;
  onChange: (desired: DesiredSet) => void;
  namespaces: Pick<Namespaces, 'active' | 'isCurrent' | 'open' | 'close' | 'note' | 'refresh'>;
  onError: (message: string) => void;
  signal: AbortSignal;
}

/** Keeps the desired set in step with what only the cluster knows: the scopes of kinds, and the namespaces. */
export class Resolver {
  private readonly options: ResolverOptions;

  constructor(options: ResolverOptions) {
    this.options = options;
  }

  /** Adds the templates' copies for the current namespaces. */
  complete(desired: DesiredSet): DesiredSet {
    const { namespaces, onError } = this.options;
    if (desired.templates.length === 0) {
      namespaces.close();
      return desired;
    }
    try {
      return desired.withNamespaces(namespaces.active);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      onError(`${error.message}; until then, the copies stay as they are`);
      return desired;
    }
  }

  syncCopies(): void {
    if (this.options.desired().templates.length > 0) this.change((desired) => this.complete(desired));
  }

  /** Retries the look-up that a manifest's final key depends on: the namespaces, or the scope of its kind. */
  async resolve({ manifest, cluster }: Request): Promise<void> {
    const { namespaces } = this.options;
    if (isTemplate(manifest)) {
      await namespaces.open();
      return this.change((desired) => desired.withNamespaces(namespaces.active));
    }
    const scopes = new Map([[groupKindOf(manifest), await cluster.isNamespaced(manifest)]]);
    this.change((desired) => (desired.isResolved(manifest) ? desired : desired.withScopes(scopes)));
  }

  /** Without a watch, a namespace may have been replaced by one that does not match, and must not get a Secret. */
  async isStillSelected({ manifest, cluster }: Request): Promise<boolean> {
    const { namespaces, desired } = this.options;
    if (manifest.namespaceSelector === undefined || namespaces.isCurrent(manifest.namespace) || cluster.peek(manifest))
      return true;
    await namespaces.refresh(manifest.namespace);
    this.syncCopies();
    return desired().wants(manifest.key);
  }

  /** A result may show a change of a namespace before the watch does, if there is one. */
  async learnFrom({ manifest, cluster }: Request, result: Result): Promise<void> {
    const { namespaces, desired } = this.options;
    if (desired().templates.length === 0) return;
    if (isNamespace(manifest)) {
      const live = cluster.peek(manifest);
      // In a plan, one that is still to be created has no UID.
      if (!live || !(live.metadata.uid ?? result.outcome === 'created')) return;
      namespaces.note(manifest.name, live);
    } else if (manifest.namespaceSelector !== undefined && manifest.namespace && mayLackNamespace(result)) {
      await namespaces.refresh(manifest.namespace).catch(() => undefined);
    } else return;
    this.syncCopies();
  }

  private change(next: (desired: DesiredSet) => DesiredSet): void {
    const { desired, onChange, signal } = this.options;
    const changed = signal.aborted ? desired() : next(desired());
    if (changed !== desired()) onChange(changed);
  }
}

function mayLackNamespace(result: Result): boolean {
  const error = errorOf(result);
  return error instanceof AbsentError || (error instanceof ClusterError && error.errorClass === 'waiting');
}
