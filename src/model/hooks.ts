import { textAt, type JsonObject } from '../util/json.ts';

/** The events of each tool, in lower case: those of an install, those of an upgrade, and the others. */
const TOOLS = [
  {
    annotation: 'helm.sh/hook',
    installing: ['pre-install', 'post-install', 'crd-install'],
    upgrading: ['pre-upgrade', 'post-upgrade'],
    others: ['pre-delete', 'post-delete', 'pre-rollback', 'post-rollback', 'test', 'test-success', 'test-failure'],
  },
  {
    annotation: 'argocd.argoproj.io/hook',
    installing: [],
    upgrading: ['presync', 'sync', 'postsync'],
    others: ['predelete', 'postdelete', 'syncfail', 'skip'],
  },
];

export interface Hook {
  /** Whether an install or an upgrade would create it. */
  isInstalled: boolean;
  /** An install would, and an upgrade would not. */
  isInstallOnly: boolean;
  /** Those that are known, as written. */
  events: string[];
}

/** Helm's annotation decides where there are both, since a chart that is piped in stands for `helm install`. */
export function hookOf(object: JsonObject): Hook | undefined {
  for (const { annotation, installing, upgrading, others } of TOOLS) {
    const written = textAt(object, ['metadata', 'annotations', annotation])?.split(',') ?? [];
    const among = (known: string[]): string[] =>
      written.map((event) => event.trim()).filter((event) => known.includes(event.toLowerCase()));
    const events = among([...installing, ...upgrading, ...others]);
    const [atInstall, atUpgrade] = [among(installing).length > 0, among(upgrading).length > 0];
    if (events.length > 0)
      return { isInstalled: atInstall || atUpgrade, isInstallOnly: atInstall && !atUpgrade, events };
  }
  return undefined;
}
