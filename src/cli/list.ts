import { list as readList, type Listed } from '../commands/list.ts';
import { DEFAULT_STATE_NAMESPACE } from '../model/names.ts';
import { describeCounts } from '../policy/health.ts';
import { explainPause } from '../policy/pause.ts';
import { countOf } from '../util/text.ts';
import { EXIT } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';
import { hanging, table, wrap, type Paint } from './terminal.ts';

export async function list(invocation: Invocation): Promise<number> {
  const namespace = invocation.flags.allNamespaces
    ? undefined
    : (invocation.flags.stateNamespace ?? DEFAULT_STATE_NAMESPACE);
  const bundles = await readList(invocation.flags, invocation.access(), invocation.options()).catch(
    failAs(invocation, {}),
  );
  invocation.print({ ok: true, bundles }, (paint) => render(paint, bundles, namespace));
  return EXIT.done;
}

/** Empty if nothing was seen that needs attention. */
function attentionOf({ attention, pauses, instances, enforced, warnings }: Listed): string {
  const parts = [
    attention ? describeCounts(attention) : 'not read',
    pauses?.length && 'paused',
    instances && enforced === false && 'not enforced',
    attention && warnings.length > 0 && 'see below',
  ];
  return parts.filter(Boolean).join(', ');
}

function render(paint: Paint, bundles: Listed[], namespace: string | undefined): string[] {
  if (bundles.length === 0) {
    return namespace === undefined
      ? ['No namespace has a bundle.']
      : wrap(`The namespace ${namespace} has no bundle. \`kube-ensure list -A\` looks everywhere.`, '');
  }
  const sorted = bundles.toSorted((left, right) => Number(!attentionOf(left)) - Number(!attentionOf(right)));
  const everywhere = (cell: string): string[] => (namespace === undefined ? [cell] : []);
  const rows = sorted.map((listed) => ({
    cells: [
      ...everywhere(listed.stateNamespace),
      listed.bundle,
      listed.version ?? (listed.revision ? '-' : '?'),
      `${listed.instances ?? '?'}`,
      `${listed.objects ?? '?'}`,
      attentionOf(listed) || 'none recorded',
    ],
    style: attentionOf(listed) ? ('red' as const) : undefined,
  }));
  const notes = sorted.flatMap(({ bundle, stateNamespace, pauses = [], warnings }) =>
    [...pauses.map(explainPause), ...warnings].flatMap((note) =>
      hanging(`${[...everywhere(stateNamespace), bundle].join('/')}: ${note}`),
    ),
  );
  const idle = bundles.filter(({ instances }) => instances === 0).length;
  return [
    ...table(paint, [...everywhere('NAMESPACE'), 'BUNDLE', 'VERSION', 'INSTANCES', 'OBJECTS', 'ATTENTION'], rows),
    ...(notes.length > 0 ? ['', ...notes] : []),
    '',
    ...wrap(
      'This is what the last pass recorded. ' +
        (idle > 0 ? `No instance is running for ${countOf(idle, 'bundle')}, so it may be old. ` : '') +
        '`kube-ensure status` also looks at the objects.',
      '',
    ),
  ];
}
