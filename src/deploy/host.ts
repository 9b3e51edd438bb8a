import { objectsAt, stringifyJson, textAt, valueAt, type JsonObject, type Value } from '../util/json.ts';
import { isSameQuantity } from '../policy/fields/mutation.ts';
import { CONTAINER_NAME, type ContainerRequest } from './container.ts';

/** What somebody's pod asks of a container that is put into it. */

interface Mesh {
  proxy: string;
  /** Labels or annotations, and the values with which they ask for the proxy. */
  asks: Record<string, RegExp>;
  /** With one of these, the proxy starts first or the API server is reached without it. */
  spares: string[];
}

const MESHES: Mesh[] = [
  {
    proxy: 'istio-proxy',
    asks: { 'sidecar.istio.io/inject': /^true$/, 'istio.io/rev': /./ },
    spares: [
      'traffic.sidecar.istio.io/excludeOutboundPorts',
      'traffic.sidecar.istio.io/excludeOutboundIPRanges',
      'sidecar.istio.io/nativeSidecar',
    ],
  },
  {
    proxy: 'linkerd-proxy',
    asks: { 'linkerd.io/inject': /^(enabled|ingress)$/ },
    spares: [
      'config.linkerd.io/skip-outbound-ports',
      ...['alpha', 'beta'].map((stage) => `config.${stage}.linkerd.io/proxy-enable-native-sidecar`),
    ],
  },
  {
    proxy: 'kuma-sidecar',
    asks: { 'kuma.io/sidecar-injection': /^(enabled|true)$/ },
    spares: ['traffic.kuma.io/exclude-outbound-ports'],
  },
  {
    proxy: 'consul-dataplane',
    asks: { 'consul.hashicorp.com/connect-inject': /^true$/ },
    spares: ['consul.hashicorp.com/transparent-proxy-exclude-outbound-ports'],
  },
];
const GUARANTEED_CPU = '250m';
const CPU_LIMIT = '500m';

const containersOf = (spec: JsonObject): JsonObject[] =>
  ['initContainers', 'containers']
    .flatMap((field) => objectsAt(spec, [field]))
    .filter(({ name }) => name !== CONTAINER_NAME);

/** Why kube-ensure could not run in this pod, and the way out. */
export function obstacleIn(
  spec: JsonObject,
  metadata: Value,
  { apiServer, hostNetwork }: ContainerRequest,
): string | undefined {
  const isWindows =
    [
      ['os', 'name'],
      ['nodeSelector', 'kubernetes.io/os'],
    ].some((path) => textAt(spec, path) === 'windows') ||
    /"key":"kubernetes.io\/os","operator":"In","values":\["windows"\]|"hostProcess":true/.test(
      stringifyJson([spec.affinity, spec.securityContext]),
    );
  if (isWindows) return 'it runs on Windows, and kube-ensure only on Linux: use --form deployment';
  if (hostNetwork && spec.hostNetwork !== true)
    return "it is not on the host's network, and --host-network would move your containers too: use --form deployment";
  if (!apiServer && containersOf(spec).some(({ name }) => name === 'kube-proxy'))
    return "kube-ensure would start before kube-proxy, which the API server's Service needs: pass --api-server";

  const marked = (key: string): string | undefined =>
    textAt(metadata, ['annotations', key]) ?? textAt(metadata, ['labels', key]);
  const mesh = MESHES.find(
    ({ proxy, asks, spares }) =>
      !objectsAt(spec, ['initContainers']).some(({ name }) => name === proxy) &&
      !spares.some((key) => (marked(key) ?? 'false') !== 'false') &&
      (containersOf(spec).some(({ name }) => name === proxy) ||
        Object.entries(asks).some(([key, value]) => value.test(marked(key) ?? ''))),
  );
  return (
    mesh &&
    `kube-ensure would start before ${mesh.proxy}, and have no network: annotate the pod with ${mesh.spares[0]}: "443", or use --form deployment`
  );
}

/** Among the init containers: first, as the others may need the bundle, but after a mesh's proxy. */
export const placeAmong = (initContainers: readonly JsonObject[]): number =>
  1 + initContainers.findLastIndex(({ name }) => MESHES.some(({ proxy }) => proxy === name));

/** Those that keep the pod's QoS class, and meet a quota that the pod meets. Undefined if the usual ones do. */
export function resourcesIn(spec: JsonObject, memoryMib: number): JsonObject | undefined {
  const resources = containersOf(spec).map((container) => container.resources);
  if (!resources.every((it) => valueAt(it, ['limits', 'cpu']) !== undefined)) return undefined;
  const isFixed = (it: Value, name: string): boolean => {
    const [request, limit] = ['requests', 'limits'].map((field) => valueAt(it, [field, name]));
    return (
      limit !== undefined &&
      (request === undefined || request === limit || isSameQuantity(request, limit, ['resources', 'limits', name]))
    );
  };
  const isGuaranteed = resources.every((it) => isFixed(it, 'cpu') && isFixed(it, 'memory'));
  const limits = { cpu: isGuaranteed ? GUARANTEED_CPU : CPU_LIMIT, memory: `${memoryMib}Mi` };
  return isGuaranteed ? { requests: limits, limits } : { limits };
}
