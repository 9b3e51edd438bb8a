import type { DesiredSet } from '../desired/desired-set.ts';
import type { InventoryWriter } from './inventory-writer.ts';
import type { Startup } from './options.ts';
import type { Rollouts } from './rollout.ts';
import type { Statuses } from './statuses.ts';

/** What the controller knows that bears on whether an object waits. */
export interface View {
  desired: () => DesiredSet;
  statuses: Statuses;
  inventory: Pick<InventoryWriter, 'entry' | 'recordFinished'>;
  rollouts: Rollouts;
  startup: Startup | undefined;
}
