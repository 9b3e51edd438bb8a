import type { DesiredSet } from '../desired/desired-set.ts';
import { Obstruction } from '../state/obstruction.ts';
import type { State } from '../state/state.ts';
import { remember } from '../util/async.ts';
import * as clock from '../util/clock.ts';

const RETRY_REFUSED_MS = 600_000;

/** Decides when a revision's manifests are stored. Passing faults are thrown; a refusal that lasts is one warning. */
export class ManifestWriter {
  private readonly state: State;
  private readonly obstruction = new Obstruction();
  /** The latest try. */
  private readonly stored = new Map<string, Promise<void>>();
  /** Its manifests are the bases of the next revision, and may have been deleted since they were stored. */
  private previous: DesiredSet | undefined;
  private refusedAt = -Infinity;
  private hasSucceeded = false;

  constructor(state: State) {
    this.state = state;
  }

  /** Asks nothing if the inventory says that they are stored. */
  async store(desired: DesiredSet): Promise<void> {
    if (this.state.inventory.manifests.at(-1) !== desired.release.revision) await this.verify(desired);
    this.previous = desired;
    const { manifests } = this.state;
    const refusal = await this.obstruction.tryWrite(() => manifests.storeInherited());
    if (refusal) manifests.warn(`cannot store the manifests: ${refusal.message}`);
  }

  forget(): void {
    this.stored.clear();
  }

  /** Asks the server rather than the inventory, once for each revision and inventory. */
  verify({ release: { revision }, shipped }: DesiredSet): Promise<void> {
    const { inventory, manifests: store } = this.state;
    const { previous } = this;
    const id = `${revision} ${inventory.snapshot?.object.metadata.uid} ${inventory.losses}`;
    const isRetryDue = this.refusedAt > -Infinity && clock.now() - this.refusedAt > RETRY_REFUSED_MS;
    // A restore of etcd takes them back, along with the inventory's note of them.
    const isTakenBack = this.hasSucceeded && !inventory.manifests.includes(revision);
    if (!this.stored.has(id) || isRetryDue || isTakenBack) this.stored.clear();
    return remember(this.stored, id, async () => {
      this.refusedAt = -Infinity;
      this.hasSucceeded = false;
      const refusal = await this.obstruction.tryWrite(() =>
        store.store(revision, shipped, previous && { ...previous.release, manifests: previous.shipped }),
      );
      this.hasSucceeded = !refusal;
      if (!refusal) return;
      this.refusedAt = clock.now();
      store.warn(`cannot store the manifests: ${refusal.message}`);
    });
  }
}
