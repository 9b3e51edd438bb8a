import { groupKindOf, type Kind } from './object.ts';

const TEMPLATE = ['spec', 'template', 'spec'];

const POD_SPECS = new Map<string, readonly string[]>([
  ['Pod', ['spec']],
  ['PodTemplate', ['template', 'spec']],
  ['CronJob.batch', ['spec', 'jobTemplate', ...TEMPLATE]],
  ...[
    'Deployment.apps',
    'StatefulSet.apps',
    'DaemonSet.apps',
    'ReplicaSet.apps',
    'ReplicationController',
    'Job.batch',
  ].map((kind) => [kind, TEMPLATE] as const),
]);

/** Where a built-in kind has its pod spec. */
export const podSpecPathOf = (kind: Kind): readonly string[] | undefined => POD_SPECS.get(groupKindOf(kind));

/** A Job or a Pod. Once its pods have started, their spec cannot be changed. */
export const runsToCompletion = (kind: Kind): boolean => ['Job.batch', 'Pod'].includes(groupKindOf(kind));
