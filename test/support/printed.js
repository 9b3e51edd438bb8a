import { object } from './objects.js';
import { kubeEnsure, writeFiles } from './product.js';

/** The namespaces that `manifests` or `rbac` asked for on standard error. */
export const namespacesAskedFor = ({ stderr }) =>
  [...stderr.matchAll(/kubectl create namespace ([-a-z\d]+)/g)].map(([, name]) => name);

/** Runs `manifests` or `rbac`, creates the namespaces that it asks for, and applies its output. */
export async function applyPrinted(cluster, words, kubectlFlags = ['--server-side']) {
  const result = await kubeEnsure(words);
  if (result.code !== 0) throw new Error(result.stderr);
  for (const name of namespacesAskedFor(result)) {
    if (await cluster.api.get(object('v1', 'Namespace', name))) continue;
    // A concurrent test may have been first.
    await cluster.kubectl('create', 'namespace', name).catch((error) => {
      if (!error.stderr.includes('AlreadyExists')) throw error;
    });
  }
  const file = `${writeFiles({ 'printed.yaml': result.stdout })}/printed.yaml`;
  await cluster.kubectl('apply', ...kubectlFlags, '-f', file);
  return { ...result, file };
}
