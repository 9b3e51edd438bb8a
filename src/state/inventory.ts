import pLimit from 'p-limit';
import { hasCode, isStale } from '../kube/api-error.ts';
import type { Entry } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { keyOf, type Reference } from '../model/object.ts';
import type { Logger } from '../observe/log.ts';
import type { Selection } from '../policy/selection.ts';
import { LayeredMap } from '../util/layered-map.ts';
import { EMPTY_HEAD, encodeEntry } from './format.ts';
import { Pauses } from './pauses.ts';
import { SupersededError, type Store, type Stored } from './store.ts';

/** What a bundle keeps: the stored entries, and on top of them this instance's changes that are not yet saved. */
export class Inventory {
  readonly store: Store;
  readonly pauses = new Pauses();
  private readonly namespace: string | undefined;
  private readonly logger: Logger;
  /** How often it has been found lost or damaged. */
  losses = 0;
  private stored: Stored | undefined;
  /** Null forgets an entry. */
  private readonly unsaved = new Map<string, Entry | null>();
  private lostPauses: string | undefined;
  private unsavedManifests: readonly string[] | undefined;
  /** Reads and writes take turns, so that an older answer never replaces a newer one. */
  private readonly inTurn = pLimit(1);

  /** `namespace` is the bundle's default namespace, where there is a bundle. */
  constructor(store: Store, namespace: string | undefined, logger: Logger) {
    this.store = store;
    this.namespace = namespace;
    this.logger = logger;
  }

  get uid(): string | undefined {
    return this.snapshot?.object.metadata.uid;
  }

  get snapshot(): Stored | undefined {
    return this.stored;
  }

  /** For Events about the bundle as a whole. */
  get reference(): Reference & { uid?: string } {
    const { headName: name, collection } = this.store;
    return {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      namespace: collection.namespace!,
      name,
      uid: this.stored?.object.metadata.uid,
    };
  }

  get selection(): Selection | undefined {
    return this.stored?.head.selection;
  }

  get hasUnsaved(): boolean {
    return (
      this.unsaved.size > 0 ||
      (this.unsavedManifests ?? this.lostPauses) !== undefined ||
      this.stored?.isDamaged === true
    );
  }

  /** The revisions whose manifests have been stored, the newest last. */
  get manifests(): readonly string[] {
    return this.unsavedManifests ?? this.stored?.head.manifests ?? [];
  }

  noteManifests(revisions: readonly string[]): void {
    if (revisions.join() !== this.manifests.join()) this.unsavedManifests = revisions;
  }

  entry(key: string): Entry | undefined {
    const change = this.unsaved.get(key);
    return change === undefined ? this.stored?.entries.get(key) : (change ?? undefined);
  }

  entries(): Stored['entries'] {
    return (this.stored?.entries ?? new LayeredMap<string, Entry>()).with(this.unsaved);
  }

  note(key: string, entry: Entry | null): void {
    if (!isSame(entry, this.entry(key))) this.unsaved.set(key, entry);
  }

  refresh(): Promise<void> {
    return this.inTurn(() => this.read());
  }

  /** Records a selection in place of `expected`. False if the inventory has moved on since it was read. */
  claim(selection: Selection, expected: Stored | undefined): Promise<boolean> {
    return this.inTurn(async () => {
      if (this.stored !== expected) return false;
      const fields = { ...(expected?.head ?? EMPTY_HEAD), selection, namespace: this.namespace };
      return this.swap(fields, expected?.entries ?? new LayeredMap());
    });
  }

  /** Saves the changes on top of whatever others have saved, as long as `revision` is the selected one. */
  save(revision: string | undefined, isWanted: (key: string) => boolean): Promise<void> {
    return this.inTurn(async () => {
      for (;;) {
        const { stored } = this;
        if (!stored || stored.head.selection?.revision !== revision) throw new SupersededError();
        const saving = new Map(this.unsaved);
        const entries = this.entries();
        const baseline = baselineOf(entries, isWanted) ?? stored.head.baseline;
        const { manifests } = this;
        const differs =
          this.lostPauses !== undefined ||
          manifests.join() !== stored.head.manifests.join() ||
          [...saving].some(([key, entry]) => !isSame(entry, stored.entries.get(key)));
        const fields = { ...stored.head, namespace: this.namespace ?? stored.head.namespace, baseline, manifests };
        if ((differs || stored.isDamaged) && !(await this.swap(fields, entries))) {
          await this.read();
          continue;
        }
        for (const [key, entry] of saving) if (this.unsaved.get(key) === entry) this.unsaved.delete(key);
        if (this.unsavedManifests === manifests) this.unsavedManifests = undefined;
        return;
      }
    });
  }

  /** Stores these entries in place of `expected`. False if the inventory has moved on since it was read. */
  replace(expected: Stored, entries: Stored['entries']): Promise<boolean> {
    return this.inTurn(async () => this.stored === expected && this.swap(expected.head, entries));
  }

  /** Stores one entry in place of `expected`. False if that, or the selected revision, is another by now. */
  async replaceEntry(revision: string, expected: Entry, entry: Entry): Promise<boolean> {
    for (const key = keyOf(expected); ; await this.refresh()) {
      const { stored } = this;
      if (stored?.head.selection?.revision !== revision || !isSame(stored.entries.get(key), expected)) return false;
      if (await this.replace(stored, stored.entries.with([[key, entry]]))) return true;
    }
  }

  /** Called when another revision is selected: its instances write the entries from then on. */
  discardUnsaved(): void {
    this.unsaved.clear();
    this.unsavedManifests = undefined;
  }

  private async swap(fields: Parameters<Store['write']>[1], entries: Stored['entries']): Promise<boolean> {
    try {
      this.stored = await this.store.write(this.stored, fields, entries, this.lostPauses);
      this.lostPauses = undefined;
      return true;
    } catch (error) {
      if (isStale(error) || (this.stored && hasCode(error, 404))) return false;
      throw error;
    }
  }

  private async read(): Promise<void> {
    let stored = await this.store.read(this.stored);
    if (stored === this.stored) return;
    const recorded = stored?.head.namespace;
    const hasOtherNamespace = recorded && this.namespace && recorded !== this.namespace;
    // No release changes the namespace of an inventory, so on the one that we know it is an edit.
    if (stored && hasOtherNamespace && stored.object.metadata.uid === this.stored?.object.metadata.uid) {
      stored = { ...stored, entries: new LayeredMap(), isDamaged: true };
    } else if (hasOtherNamespace) {
      throw new InputError(
        `this bundle was installed with the default namespace ${recorded}, not ${this.namespace}: ` +
          `pass --namespace ${recorded}, or give a second install its own --name`,
      );
    }
    if (!stored || stored.isDamaged) {
      this.losses += 1;
      this.logger.warn({}, 'the inventory is lost or damaged: it is rebuilt from the bundle, and nothing is deleted');
    }
    // Only `resume` ends a pause early. One that went with a deleted inventory goes into the next.
    const isReplaced = stored?.object.metadata.uid !== this.stored?.object.metadata.uid;
    if (isReplaced && this.pauses.inForce.length > 0) this.lostPauses ??= this.stored?.pauses;
    if (stored?.pauses !== undefined) this.lostPauses = undefined;
    // Another writer has pruned it. To save why it had to wait would bring its entry back.
    const isPruned = (key: string): boolean => this.stored!.entries.has(key) && !stored!.entries.has(key);
    for (const [key, entry] of stored && !stored.isDamaged && !isReplaced ? this.unsaved : [])
      if (entry?.problem && isPruned(key)) this.unsaved.delete(key);
    this.stored = stored;
    this.pauses.see(stored?.pauses ?? this.lostPauses);
  }
}

/** The number of entries, unless some have yet to be pruned. */
function baselineOf(entries: Stored['entries'], isWanted: (key: string) => boolean): number | undefined {
  let count = 0;
  for (const [key, entry] of entries) {
    if (isWanted(key)) count += 1;
    // What waits for a pod has passed the limit on mass deletions already.
    else if (!entry.problem?.pod) return undefined;
  }
  return count;
}

function isSame(left: Entry | null | undefined, right: Entry | null | undefined): boolean {
  return left && right ? left === right || encodeEntry(left) === encodeEntry(right) : !left && !right;
}
