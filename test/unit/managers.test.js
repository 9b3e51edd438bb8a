import { partyOf } from '../../src/policy/fields/managers.ts';

const PARTIES = {
  person: [
    'kubectl',
    'kubectl-edit',
    'kubectl.exe',
    'kubectl.1.31',
    'oc',
    'oc.exe',
    'Mozilla',
    'node-fetch',
    'dashboard',
  ],
  distribution: ['k3s', 'k0s'],
  installer: ['helm', 'Helm.exe', 'kustomize-controller', 'argocd-controller', 'kapp', 'Terraform', 'HashiCorp'],
  autoscaler: ['kube-controller-manager', 'keda', 'cluster-proportional-autoscaler'],
  controller: ['cainjector', 'manager', 'kubectlish', 'ocp-operator', 'helmet', '', undefined],
};

test.each(Object.entries(PARTIES).flatMap(([party, names]) => names.map((name) => [name, party])))(
  'the manager %j is a %s',
  (manager, party) => expect(partyOf({ manager })).toBe(party),
);
