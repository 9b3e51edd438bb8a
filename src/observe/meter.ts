import type { Outcome } from '../model/outcome.ts';

export interface Progress {
  /** What is being done, such as `ensuring` or `migrating widgets`. */
  activity: string;
  done: number;
  total: number;
}

/** Where the engine reports figures as they arise. */
export interface Meter {
  onResponse?: (verb: string, code: string) => void;
  onWrite?: (outcome: Outcome) => void;
  onRepair?: (seconds: number) => void;
  onMigrated?: () => void;
  /** For work whose length is not known. */
  onWaiting?: (activity: string) => void;
  onProgress?: (progress: Progress) => void;
}

/** How a running instance stands. */
export interface Stats {
  /** Of the bundle that it has loaded, selected or not. */
  release: { revision: string; version?: string };
  isReady: boolean;
  isStandby: boolean;
  /** The instance that a standby waits for. */
  waitingFor: string | undefined;
  isBundleValid: boolean;
  queueDepth: number;
  conflicts: number;
  paused: number;
  /** Objects whose own status reports a failure. */
  unhealthy: number;
  lastSuccessAt: Date | undefined;
  objects: Record<'desired' | 'current' | 'obsolete' | 'operator_owned' | 'failed', number>;
}
