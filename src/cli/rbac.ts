import { warnOfLeftOut } from '../bundle/left-out.ts';
import { loadBundle } from '../bundle/load.ts';
import { MAX_SECRET_WATCHES } from '../kube/cache.ts';
import { isTemplate, type Bundle } from '../model/bundle.ts';
import { isSecret } from '../model/object.ts';
import { parseOwner } from '../model/owner.ts';
import { InputError } from '../model/errors.ts';
import { guessPlural } from '../policy/rbac/resources.ts';
import { rbacFor, type Rbac, type RbacRequest } from '../policy/rbac/rbac.ts';
import { quote } from '../util/text.ts';
import { EXIT } from './exit.ts';
import type { Invocation } from './invocation.ts';
import { printObjects } from './printed.ts';

const OWNER_GROUPS = new Map([
  ...['deployments', 'daemonsets', 'statefulsets', 'replicasets'].map((resource) => [resource, 'apps'] as const),
  ...['jobs', 'cronjobs'].map((resource) => [resource, 'batch'] as const),
]);

export async function rbac(invocation: Invocation): Promise<number> {
  const { serviceAccount } = invocation.flags;
  if (!serviceAccount) throw new InputError('who is it for? Pass --service-account NAMESPACE/NAME');
  checkOneStandardInput([...invocation.operands, ...(invocation.flags.previous ?? [])]);
  const bundle = await loadBundle(invocation.paths, invocation.loadOptions);
  warnOfLeftOut(invocation.logger, bundle);
  const request = { ...(await rbacRequestOf(invocation, bundle)), serviceAccount };
  const granted = rbacFor(request);
  printObjects(invocation, bundle, notesOn(request, granted), granted.objects);
  return EXIT.done;
}

export function checkOneStandardInput(paths: readonly (string | undefined)[]): void {
  if (paths.filter((path) => path === '-').length > 1)
    throw new InputError('standard input can be read only once: put the others into files');
}

export async function rbacRequestOf(
  { flags, loadOptions }: Invocation,
  bundle: Bundle,
): Promise<Omit<RbacRequest, 'serviceAccount'>> {
  const { name, namespace, stateNamespace, version } = bundle;
  const previous = (flags.previous ?? []).map((path) =>
    loadBundle(path, { ...loadOptions, name, namespace, stateNamespace, version }),
  );
  return {
    bundle,
    previous: (await Promise.all(previous)).flatMap(({ manifests }) => manifests),
    anyName: flags.anyName ?? false,
    history: !flags.noHistory,
    owner: ownerOf(flags.owner),
  };
}

export function notesOn({ bundle, serviceAccount, anyName, history }: RbacRequest, granted: Rbac): string[] {
  const { widened, guessed, unscoped, unknownParams } = granted;
  const has = (test: (kind: string) => boolean): boolean => bundle.manifests.some(({ kind }) => test(kind));
  const secrets = bundle.manifests.filter(isSecret);
  const notes = [
    `What kube-ensure needs to keep the bundle ${bundle.name}, as ${serviceAccount.namespace}/${serviceAccount.name}.`,
    'An account that may write roles or workloads can make itself an administrator.',
    '',
    'What no RBAC rule can narrow:',
    '- list and watch cannot be limited by label, so they show every object of the kind in the namespace.',
    secrets.length > 0 &&
      (anyName ? '  That includes the values of all Secrets there.' : '  Secrets are listed and watched by name.'),
    bundle.manifests.some(isTemplate) &&
      '- A rule cannot select namespaces, so those for objects with a namespace-selector hold in all of them.',
    '- Leases and Events have generated names.',
    history &&
      `- So have the stored manifests, so any ConfigMap in ${bundle.stateNamespace} may be read, created and deleted.`,
    history && '  With --no-history that is left out.',
    has((kind) => /Role(Binding)?$/.test(kind)) &&
      '- escalate and bind let the holder put any permission into the roles that it keeps.',
    has((kind) => kind === 'CustomResourceDefinition') &&
      "- A storage migration lists and patches all objects of the bundle's CRDs.",
    ...(secrets.length > MAX_SECRET_WATCHES && !anyName
      ? [
          '',
          `${MAX_SECRET_WATCHES} Secrets are watched, and the others read once in each --interval. --any-name watches all.`,
        ]
      : []),
    ...listed(
      'Only optional objects are in these namespaces, which may not exist, so their rules are in the ClusterRole:',
      widened,
    ),
    ...listed('These kinds have no CRD in the bundle, so check their resource names:', guessed),
    ...listed(
      'The scope of these is not known, so they are in the ClusterRole. If namespaced, a Role will do:',
      unscoped,
    ),
    ...listed(
      'The policy of these bindings is not in the bundle, so the kind of their parameters is not known.\n' +
        'A paramRef with a name has get on that name in any kind. For a selector, add get and list on the kind:',
      unknownParams.map((name) => quote(name)),
    ),
  ];
  return notes.filter((line) => line !== false);
}

function listed(heading: string, items: string[]): string[] {
  return items.length > 0 ? ['', ...heading.split('\n'), ...items.map((item) => `- ${item}`)] : [];
}

/** Without a cluster to ask, a kind of another group must be written `Kind.group`. */
function ownerOf(text: string | undefined): RbacRequest['owner'] {
  if (text === undefined) return undefined;
  const { kind, namespace, name } = parseOwner(text);
  const [word = '', ...group] = kind.split('.');
  const resource = /^[a-z]*[^s]s$/.test(word) ? word : guessPlural(word);
  return { group: group.join('.') || (OWNER_GROUPS.get(resource) ?? ''), resource, namespace, name };
}
