import fs from 'node:fs';
import path from 'node:path';
import { NEWEST, OLDEST } from '../support/binaries.js';
import { namespace } from '../support/objects.js';
import { kubeEnsure, writeFiles } from '../support/product.js';
import { createScenario, useCluster } from '../support/scenario.js';

const SETS = ['argo-cd', 'flannel', 'gateway-api-v0.5.1', 'ingress-nginx', 'openshift-apf', 'kube-prometheus'];

const ON_OLDEST = ['ingress-nginx', 'openshift-apf', 'kube-prometheus'];

describe.each([...SETS.map((set) => [set, NEWEST]), ...ON_OLDEST.map((set) => [set, OLDEST])])(
  '%s on an empty %s cluster',
  (set, version) => {
    const cluster = useCluster({ version });

    test('goes in with one once, a second one writes nothing, and remove leaves only what must stay', async () => {
      const s = createScenario(cluster, 'corpus');
      fs.symlinkSync(path.resolve(process.env.KUBE_ENSURE_CORPUS, set), path.join(s.folder, 'set'));
      // Argo CD's manifests name no namespace, and its instructions have the user create this one.
      const flags = set === 'argo-cd' ? ['--namespace', 'argocd'] : [];
      const { outcomes, report } = await s.install(set === 'argo-cd' ? [namespace('argocd')] : [], ...flags);
      expect(new Set(Object.values(outcomes))).toEqual(new Set(['created']));
      if (set === 'argo-cd') expect(report.objects).toHaveLength(60);
      if (set === 'kube-prometheus') expect(report.objects).toHaveLength(126);
      await s.expectAtRest(...flags);

      const rbac = await kubeEnsure(['rbac', s.folder, '--service-account', 'kube-ensure/keeper', ...flags]);
      await cluster.kubectl('apply', '--server-side', '-f', `${writeFiles({ 'rbac.yaml': rbac.stdout })}/rbac.yaml`);
      const plan = await s.remove('--dry-run');
      const removal = await s.remove('--as', 'system:serviceaccount:kube-ensure:keeper');
      const left = removal.report.objects.filter(
        ({ kind, outcome }) =>
          outcome !== (['Namespace', 'CustomResourceDefinition'].includes(kind) ? 'orphaned' : 'pruned'),
      );
      expect({ code: removal.code, left }).toEqual({ code: 0, left: [] });
      expect(removal.outcomes).toEqual(plan.outcomes);
    });
  },
);
