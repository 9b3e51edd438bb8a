import { quote } from '../util/text.ts';
import { InputError } from './errors.ts';

export interface OwnerName {
  kind: string;
  namespace: string;
  name: string;
}

export function parseOwner(text: string): OwnerName {
  const [, kind, namespace = '', name] = /^([A-Za-z][-\w.]*)\/(?:([-a-z\d]*)\/)?([^/%\s]+)$/.exec(text) ?? [];
  if (kind && name && !/^\.\.?$/.test(name)) return { kind, namespace, name };
  throw new InputError(`the owner ${quote(text)} is not KIND/NAMESPACE/NAME, like Deployment/kube-system/my-driver`);
}
