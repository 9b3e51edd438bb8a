import { tolerate } from '../kube/api-error.ts';
import type { Access } from '../kube/credentials.ts';
import { EVENTS, NAMESPACES } from '../kube/resources.ts';
import type { Bundle } from '../model/bundle.ts';
import { labelOf, managerOf } from '../model/names.ts';
import { keyOf, namespaceNamed } from '../model/object.ts';
import { EventRecorder } from '../observe/events.ts';
import { decide } from '../policy/decide.ts';
import { withMarks } from '../policy/marks.ts';
import { State } from '../state/state.ts';
import { Connection } from './connection.ts';
import { Journal } from './journal.ts';
import { Mirror } from './mirror.ts';
import type { Options } from './options.ts';
import { Owner } from './owner.ts';

export type Command = 'once' | 'plan' | 'run';

const EVENT_TIMEOUT_MS = 5000;

/** What lasts as long as one command on one bundle name, through any number of revisions. */
export class Session extends Connection {
  readonly command: Command;
  readonly state: State;
  readonly mirror: Mirror;
  readonly journal: Journal;
  readonly owner: Owner | undefined;
  /** The key of the state namespace, if the bundle has it and it was created ahead of the other objects. */
  readonly createdEarly = new Set<string>();
  /** The bundle that this instance votes for. */
  bundle: Bundle;

  constructor(command: Command, bundle: Bundle, access: Access, options: Options) {
    super(access, options, { fieldManager: managerOf(bundle.name), dryRun: command === 'plan' });
    const { logger, allowDowngrade } = options;
    this.command = command;
    this.bundle = bundle;
    this.owner = options.owner === undefined ? undefined : new Owner(options.owner, this);
    this.mirror = new Mirror(this.client, labelOf(bundle.name), logger);
    this.state = new State(this.client, bundle, {
      allowDowngrade,
      logger,
      keepsLease: command === 'run',
      createNamespace: () => this.createStateNamespace(),
    });
    const eventClient = this.client.with({ limit: undefined, timeoutMs: EVENT_TIMEOUT_MS });
    const events = new EventRecorder(
      (namespace, event) => eventClient.post({ resource: EVENTS, namespace }, event),
      logger,
    );
    this.journal = new Journal(command, options, events);
  }

  /** A bare namespace would look like somebody else's to a bundle that has it too, so then the manifest is used. */
  private async createStateNamespace(): Promise<void> {
    const { name: bundleName, stateNamespace: name, manifests } = this.bundle;
    const key = keyOf(namespaceNamed(name));
    const manifest = manifests.find((candidate) => candidate.key === key);
    const decision = manifest && decide({ bundleName, manifest, live: undefined, entry: undefined, adopt: false });
    const isBundled = decision?.action === 'create';
    const body = isBundled
      ? withMarks(manifest!.body, decision.marks)
      : { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
    const created = await this.client.applyIfAbsent({ resource: NAMESPACES, name }, body).catch(tolerate(409));
    if (created && isBundled) this.createdEarly.add(key);
  }
}
