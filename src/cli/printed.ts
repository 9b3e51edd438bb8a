import { namespacesFor } from '../deploy/namespaces.ts';
import type { Bundle } from '../model/bundle.ts';
import { isNamespace, type KubeObject } from '../model/object.ts';
import type { Invocation } from './invocation.ts';
import { asYaml } from './yaml.ts';

const WITH_NAMESPACES =
  'the output has Namespaces, so it is for a first install: kubectl apply takes from an existing one the labels that an ' +
  'earlier apply gave it, and kubectl delete deletes all that is in it';

/** Prints objects for kubectl. Their Namespaces come first if they were asked for, and else a command on standard error. */
export function printObjects(invocation: Invocation, bundle: Bundle, comment: string[], objects: KubeObject[]): void {
  const { flags, logger } = invocation;
  const present = objects.filter(isNamespace).map(({ metadata }) => metadata.name);
  const needed = namespacesFor(objects, bundle).filter(({ metadata }) => !present.includes(metadata.name));
  const items = flags.createNamespace ? [...needed, ...objects] : objects;
  if (items.some(isNamespace)) logger.warn({}, WITH_NAMESPACES);
  else if (needed.length > 0 && flags.createNamespace === undefined) {
    const commands = needed.map(({ metadata }) => `kubectl create namespace ${metadata.name}`);
    logger.info({}, `before you apply this, create the namespaces that do not exist yet: ${commands.join('; ')}`);
  }
  const caution = items.some(isNamespace) ? ['It has Namespaces, so never give it to kubectl delete.'] : [];
  invocation.print({ apiVersion: 'v1', kind: 'List', items }, () => asYaml([...caution, ...comment], items));
}
