/** A watch, as far as a restore of etcd concerns it. */
export interface Watcher {
  resourceVersion: string | undefined;
  relist(): void;
  /** A resource with an etcd of its own is ahead for good, and is listed again only once. */
  wasAhead?: boolean;
}

/**
 * After etcd is restored from a backup, the server accepts a watch from a resourceVersion that it has not reached, and
 * sends nothing. The renewals of the Lease show a restore at no cost.
 */
export class RestoreDetector {
  readonly watchers = new Set<Watcher>();

  relistAll(): void {
    for (const watcher of this.watchers) watcher.relist();
  }

  /** Call it before a write, and its result after: nothing that was seen before a write can be newer than it. */
  compareWithWrite(): (writtenVersion: string | undefined) => void {
    const seen = [...this.watchers].map((watcher) => ({ watcher, version: Number(watcher.resourceVersion) }));
    return (writtenVersion) => {
      for (const { watcher, version } of seen) {
        if (Number.isNaN(version)) continue;
        const isAhead = version >= Number(writtenVersion);
        if (isAhead && !watcher.wasAhead) watcher.relist();
        watcher.wasAhead = isAhead;
      }
    };
  }
}
