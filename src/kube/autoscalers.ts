import { groupKindOf, keyOf, type Autoscaler, type KubeObject, type Reference } from '../model/object.ts';
import type { Logger } from '../observe/log.ts';
import { remember } from '../util/async.ts';
import { textAt } from '../util/json.ts';
import { tolerate } from './api-error.ts';
import type { Client } from './client.ts';
import { listAndWatch, type EventHandler, type Watching } from './informer.ts';
import { AUTOSCALERS } from './resources.ts';

/** By the name of each HPA, the key of its target. */
type Targets = Map<string, string>;

/** The HorizontalPodAutoscalers of a namespace, listed and watched from the first time that somebody asks. */
export class Autoscalers {
  private readonly client: Client;
  private readonly logger: Logger;
  private readonly byNamespace = new Map<string, Promise<Targets | undefined>>();
  private hasWarned = false;

  constructor(client: Client, logger: Logger) {
    this.client = client;
    this.logger = logger;
  }

  async find(workload: Reference, watching: Watching | undefined): Promise<Autoscaler> {
    const targets = await remember(this.byNamespace, workload.namespace, () => this.open(workload.namespace, watching));
    if (!targets) return 'unknown';
    const [name] = [...targets].find(([, key]) => key === keyOf(workload)) ?? [];
    return name === undefined ? 'none' : { name };
  }

  private async open(namespace: string, watching: Watching | undefined): Promise<Targets | undefined> {
    const { client, logger } = this;
    const collection = { resource: AUTOSCALERS, namespace };
    const list = await client.list(collection).catch(tolerate(403, 404));
    if (!list) {
      const message =
        `cannot list HorizontalPodAutoscalers in ${namespace}, ` +
        'so replicas that have no field manager are judged without them';
      if (!this.hasWarned) logger.warn({}, `${message} (\`kube-ensure rbac\` prints the permission)`);
      this.hasWarned = true;
      return undefined;
    }
    const targets: Targets = new Map(list.items.map((hpa) => [hpa.metadata.name, targetOf(hpa)]));
    if (!watching) return targets;

    const handler: EventHandler = {
      onList(items) {
        targets.clear();
        for (const hpa of items) targets.set(hpa.metadata.name, targetOf(hpa));
      },
      onChange(hpa, isGone) {
        if (isGone) targets.delete(hpa.metadata.name);
        else targets.set(hpa.metadata.name, targetOf(hpa));
        if (isGone) watching.onChange(targetOf(hpa));
      },
    };
    void listAndWatch(client, collection, handler, { ...watching, logger, resourceVersion: list.resourceVersion });
    return targets;
  }
}

function targetOf({ metadata, spec }: KubeObject): string {
  const [apiVersion, kind = '', name = ''] = ['apiVersion', 'kind', 'name'].map((field) =>
    textAt(spec, ['scaleTargetRef', field]),
  );
  // The reference may leave its apiVersion out.
  const groupKind = groupKindOf({
    apiVersion: apiVersion || (kind === 'ReplicationController' ? 'v1' : 'apps/v1'),
    kind,
  });
  return `${groupKind}/${metadata.namespace}/${name}`;
}
