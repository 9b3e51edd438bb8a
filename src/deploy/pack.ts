import { hash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import { BundleBuilder } from '../bundle/builder.ts';
import { loadListing, type LoadOptions } from '../bundle/load.ts';
import { pack, partNameOf } from '../bundle/packed.ts';
import { API_VERSION } from '../bundle/settings.ts';
import { listFiles } from '../bundle/sources.ts';
import type { Bundle } from '../model/bundle.ts';
import type { JsonObject } from '../util/json.ts';

/** The files of one immutable Secret. `id` changes with them. */
export interface Part {
  id: string;
  files: Record<string, Buffer>;
}

export interface Program extends Part {
  digest: string;
}

export interface PackableBundle {
  bundle: Bundle;
  /** The state namespace is among what is packed, and `install` chooses it. */
  partsFor(stateNamespace: string): Part[];
}

export const LAUNCHER = 'launch.cjs';

/** The objects go as the Overlays leave them, so that the pod checks them and gives them their tiers just as we do. */
export async function packBundle(paths: readonly string[], options: LoadOptions): Promise<PackableBundle> {
  const builder = new BundleBuilder();
  const bundle = await loadListing(listFiles(paths), options, { builder });
  const settings = builder.document ?? { source: 'the flags', object: { apiVersion: API_VERSION, kind: 'Bundle' } };
  const { name, version, namespace } = bundle;
  const document: JsonObject = { ...settings.object, metadata: undefined, name, version, namespace };
  document.defaultTier = options.defaultTier ?? document.defaultTier;
  const roots = paths
    .filter((given) => given !== '-')
    .map((given) => (fs.statSync(given).isDirectory() ? given : path.dirname(given)));
  const sourceOf = (...sources: string[]): string => sources.map((source) => within(roots, source)).join(', ');
  const objects = [
    ...builder.drafts.map(({ sources, folderTier, written }) => ({
      source: sourceOf(...sources),
      folderTier,
      object: written,
    })),
    ...(bundle.emptyFiles ?? []).map((source) => ({ source: sourceOf(source) })),
  ];
  const partsFor = (stateNamespace: string): Part[] =>
    pack([{ source: sourceOf(settings.source), object: { ...document, stateNamespace } }, ...objects]).map((part) => ({
      id: `${part.id}-${part.number}`,
      files: { [partNameOf(part)]: part.bytes },
    }));
  return { bundle, partsFor };
}

/** Where the folder lies must not change the output. */
function within(roots: readonly string[], source: string): string {
  return roots.map((root) => path.relative(root, source)).find((relative) => !relative.startsWith('..')) ?? source;
}

/** The executable's files, and the launcher that unpacks them. */
export function packProgram(folder: string): Program {
  const names = fs.readdirSync(folder).filter((name) => name.endsWith('.cjs'));
  const files = names.sort().map((name): [string, Buffer] => {
    const bytes = fs.readFileSync(path.join(folder, name));
    return name === LAUNCHER ? [name, bytes] : [`${name}.gz`, gzipSync(bytes)];
  });
  // The pod's command works it out in the same way.
  const digest = hash('sha256', JSON.stringify(files.map(([name, bytes]) => [name, bytes.toString('base64')])));
  return { id: `program-${digest.slice(0, 10)}`, digest, files: Object.fromEntries(files) };
}
