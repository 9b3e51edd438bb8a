import type { Manifest, Settings } from '../model/bundle.ts';
import { TIERS } from '../model/bundle.ts';
import {
  APF_SWITCH,
  hasUsualStateNamespace,
  IGNORE,
  labelOf,
  MANAGER_PREFIX,
  managerOf,
  MERGE,
  SWITCH,
} from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { isBuiltIn } from '../policy/apf.ts';

/** The admission policy of `warnOnEdit`. Its text is part of the revision, so a change here is a new revision for its users. */

const API_VERSION = 'admissionregistration.k8s.io/v1';
const TRUE = ['1', 't', 'T', 'true', 'True', 'TRUE'];
const FALSE = ['0', 'f', 'F', 'false', 'False', 'FALSE'];
// Not all of `system:`, as the administrator of k3s and OpenShift is `system:admin`.
const CONTROL_PLANE = '^system:(apiserver$|kube-|node:|(k3s|rke2|cloud)-controller)';
const RESTARTED_AT = ['template', 'metadata', 'annotations', 'kubectl.kubernetes.io/restartedAt'];

/** A JSON string, or a list of them, is a CEL literal too. */
const literal = (value: string | readonly string[]): string => JSON.stringify(value);
const all = (...terms: string[]): string => terms.map((term) => `(${term})`).join(' && ');
const any = (...terms: string[]): string => terms.map((term) => `(${term})`).join(' || ');
const textIn = (map: string, key: string): string => `${map}[?${literal(key)}].orValue("")`;

function isSameBut(left: string, right: string, keys: readonly string[]): string {
  const isExempt = `k in ${literal(keys)}`;
  return all(
    `${left}.all(k, ${isExempt} || (k in ${right} && ${left}[k] == ${right}[k]))`,
    `${right}.all(k, ${isExempt} || k in ${left})`,
  );
}

/** `rollout undo` has the same field manager as `rollout restart`, so only the fields tell them apart. */
function isRestartAlone(): string {
  const levels = RESTARTED_AT.map((key, depth) => {
    const path = ['spec', ...RESTARTED_AT.slice(0, depth)].map((step) => `.?${step}`).join('');
    return isSameBut(`object${path}.orValue({})`, `oldObject${path}.orValue({})`, [key]);
  });
  return all(
    'request.kind.group == "apps"',
    isSameBut('object', 'oldObject', ['metadata', 'status', 'spec']),
    ...levels,
  );
}

/** The server evaluates each only when it is first used. */
function variablesOf({ name }: Settings, builtIn: readonly string[]): Record<string, string> {
  const [ours, servers] = [SWITCH, APF_SWITCH].map((key) => textIn('variables.annotations', key));
  return {
    isDeletion: 'request.operation == "DELETE"',
    tier: textIn('oldObject.metadata.?labels', labelOf(name)),
    annotations: '(variables.isDeletion ? oldObject : object).metadata.?annotations.orValue({})',
    options: 'has(request.options) && dyn(request.options) != null ? dyn(request.options) : dyn({})',
    manager: textIn('variables.options', 'fieldManager'),
    // A deletion has no field manager. Ours have a resourceVersion as a precondition, and kubectl's do not.
    isOurs: any(
      `variables.manager.startsWith(${literal(MANAGER_PREFIX)})`,
      'variables.manager in ["kube-ensure", "kube-ensure-undo"]',
      'variables.options.?preconditions.?resourceVersion.hasValue()',
    ),
    isSystem: any(
      `request.userInfo.username.matches(${literal(CONTROL_PLANE)})`,
      all(
        'request.userInfo.username.startsWith("system:serviceaccount:kube-system:")',
        '!variables.manager.startsWith("kubectl")',
      ),
    ),
    // Controllers copy labels to what they make, as from a Service to its Endpoints. A backup may have lost the managers.
    isKept: all(
      `variables.tier in ${literal(TIERS)}`,
      any(
        `oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue("") == ${literal(managerOf(name))})`,
        `!has(oldObject.metadata.ownerReferences) && oldObject.metadata.?annotations[?${literal(SWITCH)}].hasValue()`,
      ),
    ),
    // Without a valid switch, an edited object becomes the operator's.
    isSwitchedOn: `request.kind.group != "flowcontrol.apiserver.k8s.io" ? ${ours} in ${literal(TRUE)} : ${[
      `(request.kind.kind + "/" + request.name) in ${literal(builtIn)}`,
      `? (${ours} == "" ? ${servers} : ${ours}) in ${literal(TRUE)}`,
      `: ${ours} in ${literal(TRUE)} && !(${servers} in ${literal(FALSE)})`,
    ].join(' ')}`,
    isFollowing: any(
      'variables.tier == "mandatory"',
      `variables.isSwitchedOn && ${textIn('variables.annotations', IGNORE)}.matches("^[, \\\\s]*$")`,
    ),
    isEdit: `!(${any(isSameBut('object', 'oldObject', ['metadata', 'status']), isRestartAlone())})`,
    deletesItself: 'request.kind.group == "batch" && oldObject.?spec.?ttlSecondsAfterFinished.hasValue()',
    isUndone: all(
      '!variables.isOurs && !variables.isSystem && variables.isKept && variables.isFollowing',
      'variables.isDeletion ? !variables.deletesItself : variables.isEdit',
    ),
    named:
      'request.kind.kind.lowerAscii() + (request.kind.group == "" ? "" : "." + request.kind.group) + "/" + oldObject.metadata.name',
    // For a shell. The names of RBAC objects can hold nearly anything.
    target: [
      `(variables.named.matches("^[-\\\\w.:/]+$") ? variables.named : "'" + variables.named.replace("'", ${literal("'\\''")}) + "'")`,
      '(has(oldObject.metadata.namespace) ? " -n " + oldObject.metadata.namespace : "")',
    ].join(' + '),
  };
}

function validationsOf({ name, stateNamespace }: Settings): Record<string, string>[] {
  const where = hasUsualStateNamespace({ name, stateNamespace }) ? '' : ` --state-namespace ${stateNamespace}`;
  const pause = ['kube-ensure pause --for 2h', `--name ${name}${where}`];
  const undo = 'undo this edit';
  const cases: [when: string, action: string, advice: string, command: string[]][] = [
    [
      '!variables.isDeletion && variables.tier == "suggested"',
      undo,
      'To keep it, run this and edit again',
      ['kubectl annotate --overwrite', `${SWITCH}=${MERGE}`],
    ],
    [
      '!variables.isDeletion && variables.tier == "mandatory"',
      undo,
      'To keep it for a while, run this and edit again',
      pause,
    ],
    // No annotation keeps an object deleted, in either tier.
    [
      'variables.isDeletion',
      'create this object again',
      'To keep it deleted for a while, run this and delete again',
      pause,
    ],
  ];
  return cases.map(([when, action, advice, [before, after]]) => {
    const start = `kube-ensure will ${action} for the bundle ${name}, unless it is paused. ${advice}: ${before} `;
    return {
      expression: `!(${when} && variables.isUndone)`,
      messageExpression: `${literal(start)} + variables.target + ${literal(` ${after}`)}`,
      message: `${start}KIND/NAME ${after}`,
    };
  });
}

/** The policy and its binding. The server's defaults are spelt out, so that they compare as they are. */
export function warningObjects(settings: Settings, manifests: readonly Manifest[]): KubeObject[] {
  const name = `kube-ensure-${settings.name}`;
  const builtIn = manifests.filter(({ body }) => isBuiltIn(body)).map((object) => `${object.kind}/${object.name}`);
  const variables = Object.entries(variablesOf(settings, builtIn.sort()));
  const everything = { apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], scope: '*' };
  return [
    {
      apiVersion: API_VERSION,
      kind: 'ValidatingAdmissionPolicy',
      metadata: { name },
      spec: {
        failurePolicy: 'Ignore',
        matchConstraints: {
          matchPolicy: 'Equivalent',
          namespaceSelector: {},
          // The label of a patched object is `patch`.
          objectSelector: { matchExpressions: [{ key: labelOf(settings.name), operator: 'In', values: [...TIERS] }] },
          resourceRules: [{ ...everything, operations: ['UPDATE', 'DELETE'] }],
        },
        variables: variables.map(([variable, expression]) => ({ name: variable, expression })),
        validations: validationsOf(settings),
      },
    },
    {
      apiVersion: API_VERSION,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata: { name },
      spec: { policyName: name, validationActions: ['Warn'] },
    },
  ];
}
