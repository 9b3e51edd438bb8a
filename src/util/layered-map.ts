/** A map that never changes. A changed copy shares the base, and so costs only as much as all changes since that. */
export class LayeredMap<K, V> {
  readonly base: ReadonlyMap<K, V>;
  /** Null removes a key. */
  readonly changes: ReadonlyMap<K, V | null>;
  readonly size: number;

  constructor(base: ReadonlyMap<K, V> = new Map(), changes: ReadonlyMap<K, V | null> = new Map()) {
    this.base = base;
    this.changes = changes;
    this.size = base.size;
    for (const [key, value] of changes) this.size += Number(value !== null) - Number(base.has(key));
  }

  get(key: K): V | undefined {
    const change = this.changes.get(key);
    return change === undefined ? this.base.get(key) : (change ?? undefined);
  }

  has(key: K): boolean {
    return this.get(key) !== undefined;
  }

  with(changes: Iterable<readonly [K, V | null]>): LayeredMap<K, V> {
    return new LayeredMap(this.base, new Map([...this.changes, ...changes]));
  }

  /** The same, with the changes in its base. */
  flattened(): LayeredMap<K, V> {
    return this.changes.size === 0 ? this : new LayeredMap(new Map(this));
  }

  *[Symbol.iterator](): Generator<[K, V]> {
    for (const [key, value] of this.base) {
      const change = this.changes.get(key);
      if (change !== null) yield [key, change ?? value];
    }
    for (const [key, value] of this.changes) if (value !== null && !this.base.has(key)) yield [key, value];
  }

  *keys(): Generator<K> {
    for (const [key] of this) yield key;
  }

  *values(): Generator<V> {
    for (const [, value] of this) yield value;
  }
}
