import type { ManagedFieldsEntry } from '../../model/object.ts';

/**
 * Who is behind a field manager. `distribution` is one executable that is both kubectl and the control plane, so its
 * name does not tell a person from the HPA controller. Whatever is not known counts as a `controller`.
 */
type Party = 'person' | 'distribution' | 'installer' | 'autoscaler' | 'controller';

/** The server gives this name to whoever wrote before `managedFields` began. */
export const UNKNOWN_WRITER = 'before-first-apply';

/** `undo` writes for a person, so what it puts back is an edit like any other. */
export const UNDO_MANAGER = 'kube-ensure-undo';

export const NAMESPACE_SELECTOR = ['webhooks', '*', 'namespaceSelector'];

/** The fields that these controllers set on other people's objects by design, and would set again at once. */
export const SET_BY_MANAGER = new Map([
  ['admissionsenforcer', [NAMESPACE_SELECTOR]],
  ['gardenlet', [NAMESPACE_SELECTOR]],
  ['pilot-discovery', [['webhooks', '*', 'failurePolicy']]],
]);

/** The keys of the terms that AKS, Gardener, Knative and Tekton add to a webhook's selector. */
export const ADDED_SELECTOR_KEY = /^(control-plane$|(kubernetes\.azure\.com|gardener\.cloud|webhooks\.knative\.dev)\/)/;

/** A client that names no manager gets that of its executable, or the first word of its user agent. */
const MANAGERS: [Party, RegExp][] = [
  ['person', /^(k$|kubectl($|[-._ \d]))/],
  ['person', /^(oc|k9s|kubecolor|microk8s|minikube|kubenav|kui|octant|kdash|aptakube|before-first-apply)$/],
  [
    'person',
    /^(mozilla|node-fetch|(open|free)?lens|(kubernetes-|k8s-)?dashboard(-api)?|headlamp(-server)?|portainer)$/,
  ],
  ['person', /^(googlecloudconsole|azureportal|curl|wget|httpie|postmanruntime|insomnia)$/],
  ['person', new RegExp(`^${UNDO_MANAGER}$`)],
  ['distribution', /^(k3s|k0s|rke2)$/],
  [
    'installer',
    /^(helm\d?|helm-(controller|operator)|helmfile|kustomize-controller|flux(-operator)?|argocd(-.*)?|kapp(-controller)?)$/,
  ],
  ['installer', /^(terraform(-provider-.*)?|hashicorp|(open)?tofu|pulumi(-.*)?|fleet-?agent|configsync\.gke\.io)$/],
  ['installer', /^(werf|nelm|timoni|zarf|kluctl|kpt|kubecfg|skaffold|tanka|tilt|velero(-server)?)$/],
  ['autoscaler', /autoscal|^hpa|^keda|^kube-controller-manager$|^kubelite$/],
];

/** kubectl under any name, where its verb has no manager of its own, as with `rollout undo`. */
export function isKubectlItself({ manager = '' }: ManagedFieldsEntry): boolean {
  return /^(k|kubectl(-rollout|[-._ ]?v?\d.*)?|oc|k9s|kubecolor|microk8s|minikube|k3s|k0s|rke2)(\.exe)?$/i.test(
    manager,
  );
}

export function partyOf({ manager = '' }: ManagedFieldsEntry): Party {
  const name = manager.toLowerCase().replace(/\.exe$/, '');
  return MANAGERS.find(([, pattern]) => pattern.test(name))?.[0] ?? 'controller';
}
