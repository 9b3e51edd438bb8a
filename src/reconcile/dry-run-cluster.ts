import { ApiError } from '../kube/api-error.ts';
import type { Resource } from '../kube/client.ts';
import { resourceOf } from '../migrate/loss.ts';
import type { Manifest } from '../model/bundle.ts';
import { definitionOf } from '../model/crd.ts';
import { groupKindOf, isCrd, keyOf, namespaceNamed, versionOf } from '../model/object.ts';
import type { KubeObject, Reference } from '../model/object.ts';
import { bridgeOf } from '../policy/storage.ts';
import type { Target } from '../policy/target.ts';
import { ApiCluster, type ClusterApi } from './api-cluster.ts';
import { ApiObject, type Api } from './api-object.ts';
import type { ObjectClient } from './cluster.ts';
import { predict } from './restore.ts';

/** What the dry runs so far would have done. The server knows nothing of it, so later ones are judged by this. */
export class Plan {
  /** By key. Undefined for a deleted one. */
  readonly objects = new Map<string, KubeObject | undefined>();
  /** By the kind that they define. */
  readonly crds = new Map<string, KubeObject>();
  readonly migrated = new Set<string>();

  constructor(stateNamespace: string) {
    const metadata = { name: stateNamespace };
    this.objects.set(keyOf(namespaceNamed(stateNamespace)), { apiVersion: 'v1', kind: 'Namespace', metadata });
  }

  write(reference: Reference, object: KubeObject): KubeObject {
    this.objects.set(keyOf(reference), object);
    if (isCrd(reference)) this.crds.set(definitionOf(object).groupKind, object);
    return object;
  }

  /** Whether a dry run failed only because the Namespace, the CRD, its migration or a binding's policy is still to come. */
  explains(reference: Reference, error: unknown): boolean {
    if (!(error instanceof ApiError) || error.errorClass === 'transient') return false;
    if (error.missingNamespace) return this.objects.has(keyOf(namespaceNamed(reference.namespace)));
    const policy = /unable to get policy (\S+) to determine minimum required permissions/.exec(error.message)?.[1];
    if (policy)
      return this.objects.has(keyOf({ ...reference, kind: reference.kind.replace(/Binding$/, ''), name: policy }));
    return this.crds.has(groupKindOf(reference)) || this.migrated.has(keyOf(reference));
  }
}

/** A cluster that is only asked what it would do. Its client must send dry runs. */
export class DryRunCluster extends ApiCluster {
  private readonly plan: Plan;

  constructor(api: ClusterApi, plan: Plan) {
    super(api);
    this.plan = plan;
  }

  override async open(reference: Reference): Promise<ObjectClient> {
    const crd = this.plan.crds.get(groupKindOf(reference));
    const definition = crd && definitionOf(crd);
    if (!definition?.versions.some(({ name, served }) => served && name === versionOf(reference.apiVersion)))
      return super.open(reference);
    const resource = resourceOf(definition, reference.apiVersion);
    return (await this.openInAnyVersion(reference)) ?? new UnservedObject(this.api, resource, reference, this.plan);
  }

  override async read(reference: Reference): Promise<KubeObject | undefined> {
    const { objects } = this.plan;
    return objects.has(keyOf(reference)) ? objects.get(keyOf(reference)) : super.read(reference);
  }

  override peek(reference: Reference): KubeObject | undefined {
    return this.plan.objects.get(keyOf(reference)) ?? super.peek(reference);
  }

  override findIn(container: KubeObject, test: (content: KubeObject) => boolean): Promise<KubeObject | undefined> {
    const { objects } = this.plan;
    const isDeleted = (key: string): boolean => objects.has(key) && !objects.get(key);
    return super.findIn(container, (content) => {
      const { name, namespace = '' } = content.metadata;
      return (
        !isDeleted(keyOf({ apiVersion: content.apiVersion, kind: content.kind, name, namespace })) && test(content)
      );
    });
  }

  override async checkServed(crd: Reference): Promise<void> {
    const planned = this.plan.objects.get(keyOf(crd));
    await (planned ? this.checkNamesFree(planned) : super.checkServed(crd));
  }

  override async migrate(crd: Manifest): Promise<KubeObject | undefined> {
    const live = await (await this.open(crd)).get();
    if (live) await this.checkNoLoss(live, bridgeOf(crd.body, live));
    this.plan.migrated.add(crd.key);
    return live;
  }

  override async mendManagedFields(): Promise<void> {}

  protected override clientFor(resource: Resource, reference: Reference): ObjectClient {
    return new DryRunObject(this.api, resource, reference, this.plan);
  }
}

class DryRunObject extends ApiObject {
  private readonly plan: Plan;
  private lastPreview: { target: Target; restored: Promise<KubeObject> } | undefined;

  constructor(api: Api, resource: Resource, reference: Reference, plan: Plan) {
    super(api, resource, reference);
    this.plan = plan;
  }

  override isTerminating(): Promise<boolean> {
    return Promise.resolve(false);
  }

  override async create(body: KubeObject): Promise<KubeObject> {
    const { plan, reference } = this;
    const isRecreation = plan.objects.has(keyOf(reference)) && !plan.objects.get(keyOf(reference));
    if (isRecreation) return plan.write(reference, body);
    const created = await super.create(body).catch(async (error: unknown) => {
      if (!plan.explains(reference, error)) throw error;
      if ((error as ApiError).missingNamespace) await this.checkInAnotherNamespace(body);
      return body;
    });
    return plan.write(reference, created);
  }

  override async restore(target: Target): Promise<KubeObject> {
    return this.plan.write(this.reference, await this.previewRestore(target));
  }

  override async patch(live: KubeObject, wanted: KubeObject): Promise<KubeObject> {
    const { plan, reference } = this;
    // The present schema would drop the fields that the planned one adds.
    return plan.write(reference, plan.crds.has(groupKindOf(reference)) ? wanted : await super.patch(live, wanted));
  }

  override async delete(live: KubeObject): Promise<void> {
    await super.delete(live);
    this.plan.objects.set(keyOf(this.reference), undefined);
  }

  override previewRestore(target: Target): Promise<KubeObject> {
    if (this.lastPreview?.target !== target) {
      const restored = super.previewRestore(target).catch((error: unknown) => {
        if (!this.plan.explains(this.reference, error)) throw error;
        this.hasPredicted = true;
        return predict(target);
      });
      this.lastPreview = { target, restored };
    }
    return this.lastPreview.restored;
  }

  /** Its own is still to come, but any serves to have the manifest checked. */
  private async checkInAnotherNamespace(body: KubeObject): Promise<void> {
    const namespace = 'default';
    await this.client
      .applyIfAbsent({ ...this.address, namespace }, { ...body, metadata: { ...body.metadata, namespace } })
      .catch((error: unknown) => {
        if (error instanceof ApiError && error.errorClass === 'terminal') throw error;
      });
  }
}

/** Of a kind whose CRD is still to come. */
class UnservedObject extends DryRunObject {
  override cached(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  override get(): Promise<undefined> {
    return Promise.resolve(undefined);
  }
}
