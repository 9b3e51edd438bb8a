import type { Manifest } from '../../model/bundle.ts';
import { definitionOf } from '../../model/crd.ts';
import { isCustom, traitsOf } from '../../model/kinds.ts';
import { groupKindOf, groupOf, isCrd, type Kind } from '../../model/object.ts';

/** What discovery would say of a kind, as far as that is known without a cluster. */
interface KnownResource {
  group: string;
  resource: string;
  scope: 'Namespaced' | 'Cluster' | 'unknown';
  /** A custom kind whose CRD is not in the bundle, so `resource` is derived from the kind. */
  isGuessed: boolean;
}

export type ResourceOf = (kind: Kind) => KnownResource;

/** Well-known add-on kinds that a Role is enough for. Any other gets a ClusterRole, which works for either scope. */
const NAMESPACED_ADD_ONS = new Set(
  Object.entries({
    'argoproj.io': 'Application ApplicationSet AppProject Rollout',
    'autoscaling.k8s.io': 'VerticalPodAutoscaler',
    'bitnami.com': 'SealedSecret',
    'build.openshift.io': 'BuildConfig',
    'cert-manager.io': 'Certificate Issuer',
    'cilium.io': 'CiliumNetworkPolicy',
    'external-secrets.io': 'ExternalSecret SecretStore',
    'gateway.networking.k8s.io':
      'BackendTLSPolicy Gateway GRPCRoute HTTPRoute ReferenceGrant TCPRoute TLSRoute UDPRoute',
    'helm.toolkit.fluxcd.io': 'HelmRelease',
    'keda.sh': 'ScaledJob ScaledObject TriggerAuthentication',
    'kustomize.toolkit.fluxcd.io': 'Kustomization',
    'monitoring.coreos.com':
      'Alertmanager AlertmanagerConfig PodMonitor Probe Prometheus PrometheusRule ServiceMonitor',
    'networking.istio.io': 'DestinationRule EnvoyFilter Gateway ServiceEntry Sidecar VirtualService',
    'route.openshift.io': 'Route',
    'secrets-store.csi.x-k8s.io': 'SecretProviderClass',
    'security.istio.io': 'AuthorizationPolicy PeerAuthentication RequestAuthentication',
    'snapshot.storage.k8s.io': 'VolumeSnapshot',
    'source.toolkit.fluxcd.io': 'GitRepository HelmRepository OCIRepository',
    'traefik.io': 'IngressRoute Middleware',
  }).flatMap(([group, kinds]) => kinds.split(' ').map((kind) => `${kind}.${group}`)),
);

/** The loader gives these a namespace, which has entered the revisions of released bundles. */
const OTHER_CLUSTER_SCOPED = new Set([
  'DeviceTaintRule.resource.k8s.io',
  'StorageVersion.internal.apiserver.k8s.io',
  'StorageVersionMigration.storagemigration.k8s.io',
]);

/** Kubernetes' own rule for the kinds that it ships. A CRD may choose otherwise. */
export function guessPlural(kind: string): string {
  const name = kind.toLowerCase();
  if (['endpoints', 'securitycontextconstraints'].includes(name)) return name;
  return /(s|x|ch|sh)$/.test(name) ? `${name}es` : `${name.replace(/([^aeiou])y$/, '$1ie')}s`;
}

export function resourcesOf(manifests: readonly Pick<Manifest, 'apiVersion' | 'kind' | 'body'>[]): ResourceOf {
  const definitions = new Map(
    manifests
      .filter(isCrd)
      .map(({ body }) => definitionOf(body))
      .map((definition) => [definition.groupKind, definition]),
  );
  return (kind) => {
    const groupKind = groupKindOf(kind);
    const definition = definitions.get(groupKind);
    const named = { group: groupOf(kind.apiVersion), resource: definition?.plural ?? guessPlural(kind.kind) };
    if (!definition && isCustom(kind))
      return { ...named, scope: NAMESPACED_ADD_ONS.has(groupKind) ? 'Namespaced' : 'unknown', isGuessed: true };
    const namespaced = definition?.namespaced ?? !(traitsOf(kind).clusterScoped || OTHER_CLUSTER_SCOPED.has(groupKind));
    return { ...named, scope: namespaced ? 'Namespaced' : 'Cluster', isGuessed: false };
  };
}
