import { tolerate } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { CONFIG_MAPS } from '../kube/resources.ts';
import { InputError } from '../model/errors.ts';
import { inventoryNameOf, LABEL_PREFIX } from '../model/names.ts';
import { keyOf, referenceTo, type KubeObject } from '../model/object.ts';
import type { OtherBundle } from '../policy/rivals.ts';
import { indexPauses, readPauses } from '../policy/pause.ts';
import { remember } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import { UNWATCHED_MS } from './state.ts';
import { Store, type StateLocation, type Stored } from './store.ts';

/** Reads the inventories of other bundles, as far as RBAC allows. */
export class OtherBundles {
  private readonly client: Client;
  private readonly own: StateLocation;
  private readonly recent = new Map<string, Promise<Stored[]>>();

  constructor(client: Client, own: StateLocation) {
    this.client = client;
    this.own = own;
  }

  /** What those whose labels are on the object say of it. */
  async on(live: KubeObject): Promise<OtherBundle[]> {
    const key = keyOf(referenceTo(live));
    const names = Object.keys(live.metadata.labels ?? {})
      .filter((label) => label.startsWith(LABEL_PREFIX))
      .map((label) => label.slice(LABEL_PREFIX.length))
      .filter((name) => name !== this.own.name);
    // Whoever can label the object can also put an inventory beside it.
    const isTrusted = ({ object: { metadata } }: Stored): boolean =>
      metadata.namespace === this.own.stateNamespace || metadata.namespace !== live.metadata.namespace;
    const found = names.map(async (name) =>
      (await this.inventoriesOf(name)).map((stored) => ({
        name,
        hasIt: isTrusted(stored) && stored.entries.has(key),
        base: isTrusted(stored) ? stored.entries.get(key)?.manifest : undefined,
        uid: stored.object.metadata.uid,
        pause: indexPauses(readPauses(stored.pauses, clock.wallTime()).pauses)(key),
      })),
    );
    return (await Promise.all(found)).flat();
  }

  /** `pause` waits for as long as an answer is kept. */
  private inventoriesOf(name: string): Promise<Stored[]> {
    return remember(this.recent, name, async () => {
      clock.setTimer(() => this.recent.delete(name), UNWATCHED_MS).unref();
      const heads = { resource: CONFIG_MAPS, fieldSelector: `metadata.name=${inventoryNameOf(name)}` };
      const listed = await this.client.list(heads, 'metadata').catch(tolerate(403));
      const namespaces = listed?.items.map(({ metadata }) => metadata.namespace!) ?? [this.own.stateNamespace];
      const reads = namespaces.map((stateNamespace) =>
        new Store(this.client, { name, stateNamespace })
          .read()
          .catch((error: unknown) => (error instanceof InputError ? undefined : tolerate(403)(error))),
      );
      return (await Promise.all(reads)).filter((stored) => stored !== undefined);
    });
  }
}
