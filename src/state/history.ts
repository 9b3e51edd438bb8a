import { randomBytes } from 'node:crypto';
import { hasCode, isStale, tolerate } from '../kube/api-error.ts';
import type { Address, Client } from '../kube/client.ts';
import { CONFIG_MAPS } from '../kube/resources.ts';
import type { HistoryRecord } from '../model/history.ts';
import { historyNameOf, STATE_LABEL } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import type { Logger } from '../observe/log.ts';
import { retained } from '../policy/history/retention.ts';
import { stringifyJson } from '../util/json.ts';
import { decodeHistory, encodeHistory, type Decoded } from './history-format.ts';
import type { StateLocation } from './store.ts';

// Each lost race means that another instance has written.
const MAX_RACES = 10;

export const newRecordId = (): string => randomBytes(3).toString('hex');

/** A bundle's history, in one ConfigMap that changes only by compare-and-swap. */
export class History {
  private readonly client: Client;
  private readonly bundleName: string;
  private readonly address: Address;
  private readonly logger: Logger;

  constructor(client: Client, { name, stateNamespace }: StateLocation, logger: Logger) {
    this.client = client;
    this.bundleName = name;
    this.address = { resource: CONFIG_MAPS, namespace: stateNamespace, name: historyNameOf(name) };
    this.logger = logger;
  }

  async read(): Promise<Decoded & { object?: KubeObject }> {
    const object = await this.client.get(this.address);
    return object ? { ...decodeHistory(object), object } : { records: [], isDamaged: false };
  }

  /** Gives all that are kept. Adding the same records twice does no harm. */
  append(added: readonly HistoryRecord[]): Promise<HistoryRecord[]> {
    return this.update((records) => [...records, ...withFreeIds(added, records)]);
  }

  /** For a record that was saved ahead of a write that has not happened. */
  async withdraw({ id }: HistoryRecord): Promise<void> {
    await this.update((records) => records.filter((record) => record.id !== id));
  }

  /** One that has changed by then is a new install's. */
  async prepareRemoval(): Promise<() => Promise<void>> {
    const object = await this.client.get(this.address, 'metadata').catch(tolerate(403));
    return async () => {
      if (object?.metadata.labels?.[STATE_LABEL] === this.bundleName)
        await this.client.delete(this.address, object).catch(tolerate(409));
    };
  }

  private async update(change: (records: HistoryRecord[]) => HistoryRecord[]): Promise<HistoryRecord[]> {
    for (let races = 1; ; races += 1) {
      const { records, isDamaged, object } = await this.read();
      const kept = retained(change(records));
      if (!isDamaged && stringifyJson(kept) === stringifyJson(records)) return kept;
      try {
        await this.write(object, kept);
      } catch (error) {
        if (races < MAX_RACES && (isStale(error) || (object && hasCode(error, 404)))) continue;
        throw error;
      }
      if (isDamaged)
        this.logger.warn({}, `the history ${this.address.name} was damaged, and what was unreadable is gone`);
      return kept;
    }
  }

  private async write(read: KubeObject | undefined, records: readonly HistoryRecord[]): Promise<void> {
    const { resource, namespace, name } = this.address;
    const metadata = { name, labels: { [STATE_LABEL]: this.bundleName } };
    const configMap = { apiVersion: 'v1', kind: 'ConfigMap', metadata, ...(await encodeHistory(records)) };
    await (read
      ? this.client.patchAsRead(this.address, read, configMap)
      : this.client.post({ resource, namespace }, configMap));
  }
}

function withFreeIds(added: readonly HistoryRecord[], stored: readonly HistoryRecord[]): HistoryRecord[] {
  const events = new Map(stored.map(({ id, event }) => [id, event]));
  return added.map((record) => {
    let { id } = record;
    while (events.has(id) && events.get(id) !== record.event) id = newRecordId();
    events.set(id, record.event);
    return id === record.id ? record : { ...record, id };
  });
}
