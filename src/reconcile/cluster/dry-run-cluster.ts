import { ApiError, tolerate } from '../../kube/api-error.ts';
import type { Collection, Resource } from '../../kube/client.ts';
import { NAMESPACES } from '../../kube/resources.ts';
import { resourceOf } from '../../migrate/loss.ts';
import type { Manifest } from '../../model/bundle.ts';
import { definitionOf } from '../../model/crd.ts';
import { groupKindOf, isCrd, keyOf, namespaceNamed, referenceTo, versionOf } from '../../model/object.ts';
import type { KubeObject, Reference } from '../../model/object.ts';
import { bridgeOf } from '../../policy/storage.ts';
import type { Target } from '../../policy/fields/target.ts';
import { remember } from '../../util/async.ts';
import type { JsonObject } from '../../util/json.ts';
import { ApiCluster, type ClusterApi } from './api-cluster.ts';
import { ApiObject, type Api } from './api-object.ts';
import type { Deletion, ObjectClient, Test } from './cluster.ts';
import { DryRunRights, isForbidden } from './forbidden.ts';
import { predictRepair, predictUnapply } from './prediction.ts';

/** What the dry runs so far would have done. The server knows nothing of it, so later ones are judged by this. */
export class Plan {
  /** By key. Undefined for a deleted one. */
  readonly objects = new Map<string, KubeObject | undefined>();
  /** By the kind that they define. */
  readonly crds = new Map<string, KubeObject>();
  readonly migrated = new Set<string>();
  readonly rights = new DryRunRights();
  /** By name: whether it is known not to exist. */
  readonly missingNamespaces = new Map<string, Promise<boolean>>();

  /** These namespaces will exist by then. */
  constructor(...namespaces: string[]) {
    for (const name of namespaces)
      this.objects.set(keyOf(namespaceNamed(name)), { apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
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

/** A cluster that is only asked what it would do. Its client must send dry runs. Those that RBAC forbids are predicted. */
export class DryRunCluster extends ApiCluster {
  readonly plan: Plan;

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

  protected override select(collection: Collection, test: Test, part?: 'metadata'): Promise<KubeObject[]> {
    const { objects } = this.plan;
    const isDeleted = (key: string): boolean => objects.has(key) && !objects.get(key);
    return super.select(collection, (object) => !isDeleted(keyOf(referenceTo(object))) && test(object), part);
  }

  protected override clientFor(resource: Resource, reference: Reference): ObjectClient {
    return new DryRunObject(this.api, resource, reference, this.plan);
  }
}

class DryRunObject extends ApiObject {
  private readonly plan: Plan;
  private lastPreview: { target: Target; repaired: Promise<KubeObject> } | undefined;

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
    const created = await this.ask(
      () => super.create(body),
      () => this.predictCreate(body),
    ).catch(async (error: unknown) => {
      if (!plan.explains(reference, error)) throw error;
      if ((error as ApiError).missingNamespace && !this.hasPredicted) await this.checkInAnotherNamespace(body);
      return body;
    });
    return plan.write(reference, created);
  }

  override async repair(target: Target): Promise<KubeObject> {
    const repaired = await this.previewRepair(target);
    if (!this.hasPredicted) await this.repairing(target, () => Promise.resolve(repaired));
    return this.plan.write(this.reference, repaired);
  }

  override patchMetadata(live: KubeObject, metadata: JsonObject): Promise<KubeObject> {
    return this.ask(
      () => super.patchMetadata(live, metadata),
      () => withMetadataPatch(live, metadata),
    );
  }

  override unapply(live: KubeObject, content: KubeObject): Promise<KubeObject> {
    return this.ask(
      () => super.unapply(live, content),
      () => predictUnapply(live, content, this.client.options.fieldManager!),
    );
  }

  override async delete(live: KubeObject, deletion?: Deletion): Promise<void> {
    const send = (): Promise<void> =>
      super.delete(live, deletion).catch(async (error: unknown) => {
        // An account that may patch is one that ensures, and its plan must show that it cannot prune.
        if (isForbidden(error, 'delete')) await this.client.patch(this.address, {}, 'metadata');
        throw error;
      });
    await this.ask(send, () => {});
    this.plan.objects.set(keyOf(this.reference), undefined);
  }

  override previewRepair(target: Target): Promise<KubeObject> {
    if (this.lastPreview?.target !== target) {
      const predictAnswer = (): KubeObject => predictRepair(target);
      const repaired = this.ask(() => super.previewRepair(target), predictAnswer).catch((error: unknown) => {
        if (!this.plan.explains(this.reference, error)) throw error;
        this.hasPredicted = true;
        return predictAnswer();
      });
      this.lastPreview = { target, repaired };
    }
    return this.lastPreview.repaired;
  }

  override saveValues(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  private ask<T>(send: () => Promise<T>, predictAnswer: () => T | Promise<T>): Promise<T> {
    return this.plan.rights.ask(this.reference, send, () => {
      this.hasPredicted = true;
      return predictAnswer();
    });
  }

  /** A creation is tried on a guess, so it must fail as the server's would. */
  private async predictCreate(body: KubeObject): Promise<KubeObject> {
    if (await this.get()) throw new ApiError(409, undefined, 'it exists');
    const { namespace: name } = this.reference;
    const isMissing = async (): Promise<boolean> =>
      (await this.client.get({ resource: NAMESPACES, name }, 'metadata').then((found) => !found, tolerate(403))) ??
      false;
    if (name && (await remember(this.plan.missingNamespaces, name, isMissing)))
      throw new ApiError(404, { message: `namespaces "${name}" not found`, details: { kind: 'namespaces', name } }, '');
    return body;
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

function withMetadataPatch(live: KubeObject, patch: JsonObject): KubeObject {
  const metadata = { ...live.metadata, ...patch };
  for (const field of ['labels', 'annotations'] as const) {
    const entries = Object.entries({ ...live.metadata[field], ...(patch[field] as JsonObject) });
    metadata[field] = Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
  }
  return { ...live, metadata };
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
