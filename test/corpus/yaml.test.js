import fs from 'node:fs';
import path from 'node:path';
import { parseYaml } from '../../src/bundle/yaml/full.ts';
import { parsePlainYaml } from '../../src/bundle/yaml/plain.ts';

test.each(['argo-cd', 'gateway-api-v1.2.1', 'kube-prometheus', 'ingress-nginx'])(
  'the shortcut reads all of %s, and as the yaml package does',
  (set) => {
    const folder = path.resolve(process.env.KUBE_ENSURE_CORPUS, set);
    const files = fs.readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.yaml'));
    const documents = files.flatMap((name) => fs.readFileSync(path.join(folder, name), 'utf8').split(/^---.*\n/m));
    expect(documents.length).toBeGreaterThan(4);
    for (const text of documents.map((it) => `${it}\n`))
      expect(parsePlainYaml(text)?.value).toEqual(parseYaml(text).value);
  },
);
