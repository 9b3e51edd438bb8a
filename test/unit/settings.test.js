import { loadBundle } from '../../src/bundle/load.ts';
import { objectsIn } from '../support/objects.js';
import { kubeEnsure, writeFiles } from '../support/product.js';

const { configMap } = objectsIn('default');
const document = (fields) => ({ apiVersion: 'kube-ensure.io/v1', kind: 'Bundle', ...fields });
const load = (fields, options) => loadBundle(writeFiles({ 'a.yaml': [document(fields), configMap('a')] }), options);

test('metadata.name names the bundle, and what kustomize adds beside it changes nothing', async () => {
  const metadata = { name: 'shop', namespace: 'prod', labels: { team: 'a' }, annotations: { note: 'b' } };
  const [plain, built] = await Promise.all([load({ name: 'shop' }), load({ metadata })]);
  expect(built).toMatchObject({ name: 'shop', namespace: 'default', revision: plain.revision });
});

test.each([
  [{ name: 'a', metadata: { name: 'b' } }, /a\.yaml:2: Bundle: its name is a, but its metadata.name is b/],
  [{ metadata: { name: 'Shop' } }, /metadata.name cannot be "Shop"/],
  [{ metadata: { name: 7 } }, /metadata.name is not a string/],
  [{ metadata: 'shop' }, /metadata must be a map/],
  [{ metadata: { name: 'a', version: '1.0.0' } }, /"version" is not a field of its metadata: put it at the top/],
])('%j is refused', (fields, message) => expect(load(fields)).rejects.toThrow(message));

test.each([
  [{ version: '1.2' }, /the version cannot be "1.2": use a semantic version/],
  [{ defaultTier: 'mandatroy' }, /did you mean mandatory/],
])('the option %j is refused', (options, message) => expect(load({ name: 'a' }, options)).rejects.toThrow(message));

test('--default-tier and --bundle-version give piped input the revision that the two fields give', async () => {
  const flags = ['--name', 'shop', '--default-tier', 'mandatory', '--bundle-version', '1.2.0', '-o', 'json'];
  const { report } = await kubeEnsure(['validate', '-', ...flags], { input: JSON.stringify(configMap('a')) });
  const { revision } = await load({ name: 'shop', version: '1.2.0', defaultTier: 'mandatory' });
  expect(report).toMatchObject({ revision, objects: [{ tier: 'mandatory' }] });
});
