import { droppedServiceAccount } from '../../src/policy/fields/service-account-alias.ts';

const POD_SPEC = ['f:spec', 'f:template', 'f:spec'];
const BOTH = ['f:serviceAccount', 'f:serviceAccountName'].map((field) => [...POD_SPEC, field]);
const ours = { 'f:spec': { 'f:template': { 'f:spec': { 'f:serviceAccountName': {} } } } };

test.each([
  ['keeps the account', { template: { spec: { serviceAccountName: 'a' } } }, []],
  ['drops the account', { template: { spec: {} } }, BOTH],
  ['drops the whole pod spec', { replicas: 2 }, BOTH],
])('a manifest that %s', (_, spec, dropped) => {
  const declared = { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'a' }, spec };
  expect(droppedServiceAccount(declared, ours)).toEqual(dropped);
});
