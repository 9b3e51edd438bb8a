import type { Controller } from '../controller/controller.ts';
import type { InventoryWriter } from '../controller/inventory-writer.ts';
import type { Runnable } from '../controller/manager.ts';
import { Migrator } from '../controller/migrator.ts';
import type { Startup } from '../controller/options.ts';
import { Pruner } from '../controller/prune/pruner.ts';
import type { Selection } from '../policy/selection.ts';
import { scopeOf } from '../util/async.ts';
import { isSafeInCreateOnlyMode, Session } from './session.ts';

export interface ActiveController extends Runnable {
  controller: Controller;
  inventory: InventoryWriter;
  isCreateOnly: boolean;
  /** A pause has begun or ended. */
  noticePauses(): void;
}

interface StartOptions {
  /** The higher version that is selected. With it, the controller only creates missing objects. */
  higher: Selection | undefined;
  startup: () => Startup | undefined;
  mayComeBack: (key: string) => boolean;
  onStop: () => void;
  signal: AbortSignal;
}

// A short wait: other objects may fall due meanwhile, and a later pass looks again.
const FINALIZERS_MS = 5000;

/** Starts the controller of `run`. Migrating, pruning and saving the inventory start after its first rollout. */
export function startController(session: Session, options: StartOptions): ActiveController {
  const { higher, startup, mayComeBack, onStop } = options;
  const scope = scopeOf(options.signal);
  const { controller, parts } = session.createController(higher, startup, scope.signal);
  const { inventory, intervalMs } = parts;
  void controller.keepResyncing();
  const stop = (): void => {
    onStop();
    scope.end();
    session.cache.cover([]);
  };
  if (higher) {
    return {
      controller,
      inventory,
      isCreateOnly: true,
      stop,
      apply: (desired) => controller.apply(desired.only(isSafeInCreateOnlyMode)),
      reconsider: () => {},
      noticePauses: () => controller.noticePauses(),
    };
  }

  const migrator = new Migrator(controller, parts);
  const pruner = new Pruner(controller, {
    ...parts,
    reason: 'it has left the bundle',
    whileInUse: 'deferred',
    finalizersMs: FINALIZERS_MS,
    without: session.liftedGuards,
    mayComeBack,
  });
  controller.once('settled', () => {
    migrator.keepMigrating();
    void pruner.keepPruning(controller);
    void inventory.keepSaving(() => controller.desired, intervalMs, scope.signal);
  });
  return {
    controller,
    inventory,
    isCreateOnly: false,
    stop,
    async apply(desired) {
      const results = await controller.apply(desired);
      if (results) session.announce(controller.desired, results);
      return results;
    },
    reconsider() {
      for (const { manifest, result } of controller.statuses.values()) {
        const isLost = result !== undefined && !inventory.entry(manifest.key);
        if (isLost || result?.wait) controller.notice(manifest.key);
      }
      migrator.wakeUp();
      pruner.wakeUp();
    },
    noticePauses() {
      controller.noticePauses();
      migrator.wakeUp();
      pruner.wakeUp();
    },
  };
}
