import { messageOf } from '../model/errors.ts';
import type { JsonObject } from '../util/json.ts';
import type { Reference } from '../model/object.ts';
import type { Logger } from './log.ts';
import * as clock from '../util/clock.ts';

export interface EventSpec {
  about: Reference & { uid?: string };
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

// client-go's burst. After it, one Event in five seconds.
const BURST = 25;
const REFILL_MS = 5000;
const MAX_MESSAGE_LENGTH = 1000;

/** Sends Kubernetes Events one at a time, in the background. Those over the rate are dropped: the log has them all. */
export class EventRecorder {
  private readonly send: (namespace: string, event: JsonObject) => Promise<unknown>;
  private readonly logger: Logger;
  private tokens = BURST;
  private refilledAt = clock.now();
  private sending: Promise<unknown> = Promise.resolve();
  private waiting = 0;

  constructor(send: EventRecorder['send'], logger: Logger) {
    this.send = send;
    this.logger = logger;
  }

  record({ about, type, reason, message }: EventSpec): void {
    const now = clock.now();
    this.tokens = Math.min(BURST, this.tokens + (now - this.refilledAt) / REFILL_MS);
    this.refilledAt = now;
    if (this.tokens < 1 || this.waiting >= BURST) return;
    this.tokens -= 1;
    this.waiting += 1;

    const { apiVersion, kind, namespace, name, uid } = about;
    const time = clock.wallTime().toISOString();
    const event = {
      metadata: { generateName: 'kube-ensure-' },
      involvedObject: { apiVersion, kind, namespace, name, uid },
      source: { component: 'kube-ensure' },
      message: message.slice(0, MAX_MESSAGE_LENGTH),
      type,
      reason,
      firstTimestamp: time,
      lastTimestamp: time,
      count: 1,
    };
    this.sending = this.sending
      .then(() => this.send(namespace || 'default', event))
      .catch((error) => this.logger.debug({}, `cannot record an Event: ${messageOf(error)}`))
      .finally(() => (this.waiting -= 1));
  }

  drained(): Promise<unknown> {
    return this.sending;
  }
}
