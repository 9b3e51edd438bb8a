export const SWITCH = 'kube-ensure.io/autoupdate-spec';
export const APF_SWITCH = 'apf.kubernetes.io/autoupdate-spec';
export const BASE = 'kube-ensure.io/base';
export const CONFLICTS = 'kube-ensure.io/conflicts';
export const IGNORE = 'kube-ensure.io/ignore';

export const object = (apiVersion, kind, name, content = {}) => ({
  apiVersion,
  kind,
  ...content,
  metadata: { name, ...content.metadata },
});

export const withMetadata = (target, metadata) => ({ ...target, metadata: { ...target.metadata, ...metadata } });

/** Adds `kube-ensure.io/` annotations. */
export function directed(target, directions) {
  const added = Object.entries(directions).map(([key, value]) => [`kube-ensure.io/${key}`, value]);
  return withMetadata(target, { annotations: { ...target.metadata.annotations, ...Object.fromEntries(added) } });
}

/** A manifest for every namespace that matches. */
export const selecting = (selector, target) =>
  directed(withMetadata(target, { namespace: undefined }), { 'namespace-selector': selector });
export const optional = (target) => directed(target, { optional: 'true' });
export const after = (names, target) => directed(target, { after: names });
export const mandatory = (target) => directed(target, { tier: 'mandatory' });
export const namespace = (name) => object('v1', 'Namespace', name);
export const switchOf = (live, key = SWITCH) => live.metadata.annotations?.[key];
export const range = (count) => Array.from({ length: count }, (_, index) => index);

/** Builders for the objects of one namespace. */
export function objectsIn(where) {
  const make = (apiVersion, kind, name, content) =>
    withMetadata(object(apiVersion, kind, name, content), { namespace: where });
  const template = (name, container = {}, pod = {}) => ({
    metadata: { labels: { app: name } },
    spec: { containers: [{ name: 'main', image: 'app:1', ...container }], ...pod },
  });
  const workload = (kind) => (name, spec, container) =>
    make('apps/v1', kind, name, {
      spec: { selector: { matchLabels: { app: name } }, template: template(name, container), ...spec },
    });
  return {
    make,
    configMap: (name, data = { key: 'shipped' }) => make('v1', 'ConfigMap', name, { data }),
    secret: (name, stringData) => make('v1', 'Secret', name, { stringData }),
    service: (name, spec) =>
      make('v1', 'Service', name, { spec: { selector: { app: name }, ports: [{ name: 'http', port: 80 }], ...spec } }),
    role: (name, rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }]) =>
      make('rbac.authorization.k8s.io/v1', 'Role', name, { rules }),
    deployment: workload('Deployment'),
    daemonSet: workload('DaemonSet'),
    statefulSet: workload('StatefulSet'),
    job: (name, spec, container) =>
      make('batch/v1', 'Job', name, {
        spec: { template: template(name, container, { restartPolicy: 'Never' }), ...spec },
      }),
    claim: (name, spec) =>
      make('v1', 'PersistentVolumeClaim', name, {
        spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...spec },
      }),
  };
}

const APF = 'flowcontrol.apiserver.k8s.io/v1';
export const priorityLevel = (name, limited) =>
  object(APF, 'PriorityLevelConfiguration', name, {
    spec: { type: 'Limited', limited: { nominalConcurrencyShares: 7, limitResponse: { type: 'Reject' }, ...limited } },
  });
export const flowSchema = (name, matchingPrecedence = 5000) =>
  object(APF, 'FlowSchema', name, {
    spec: {
      matchingPrecedence,
      priorityLevelConfiguration: { name: 'workload-low' },
      rules: [
        {
          subjects: [{ kind: 'User', user: { name } }],
          nonResourceRules: [{ verbs: ['get'], nonResourceURLs: ['/version'] }],
        },
      ],
    },
  });

/** A CRD of the kind Widget. `versions` maps each name to the string fields of its spec. */
export function widgetCrd(group, versions = { v1: ['colour'] }, storage = Object.keys(versions).at(-1), spec = {}) {
  const schemaOf = (fields) => ({
    type: 'object',
    properties: {
      spec: { type: 'object', properties: Object.fromEntries(fields.map((field) => [field, { type: 'string' }])) },
      status: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
    },
  });
  return object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `widgets.${group}`, {
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind: 'Widget', plural: 'widgets' },
      versions: Object.entries(versions).map(([name, fields]) => ({
        name,
        served: true,
        storage: name === storage,
        subresources: { status: {} },
        schema: { openAPIV3Schema: schemaOf(fields) },
      })),
      ...spec,
    },
  });
}

export const validatingWebhook = (name, clientConfig, rule, rest) =>
  object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', name, {
    webhooks: [
      {
        name: 'check.kube.test',
        clientConfig,
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        rules: [
          { apiGroups: [''], apiVersions: ['*'], operations: ['CREATE', 'UPDATE'], resources: ['configmaps'], ...rule },
        ],
        ...rest,
      },
    ],
  });
