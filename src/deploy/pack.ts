import fs from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import { hookOf } from '../model/hooks.ts';
import { loadListing, type LoadOptions } from '../bundle/load.ts';
import { pack, partNameOf, type PackedObject } from '../bundle/packed.ts';
import { isSettings } from '../bundle/settings.ts';
import { listFiles } from '../bundle/sources.ts';
import type { Bundle } from '../model/bundle.ts';
import { fingerprint, type JsonObject } from '../util/json.ts';

/** The files of one immutable Secret. `id` changes with them. */
export interface Part {
  id: string;
  files: Record<string, Buffer>;
}

interface PackedBundle {
  bundle: Bundle;
  parts: Part[];
}

export const LAUNCHER = 'launch.cjs';

/** The objects go as they were written, so that the pod checks them and gives them their tiers just as we do. */
export async function packBundle(paths: readonly string[], options: LoadOptions): Promise<PackedBundle> {
  const objects: PackedObject[] = [];
  let settings: PackedObject = { source: 'the flags', object: { apiVersion: 'kube-ensure.io/v1', kind: 'Bundle' } };
  const bundle = await loadListing(listFiles(paths), options, {
    onFound(found) {
      const packed = { source: found.placeOf(), folderTier: found.folderTier, object: found.object };
      if (isSettings(found.object)) settings = packed;
      else if (hookOf(found.object)?.isInstalled !== false) objects.push(packed);
    },
  });
  const { name, version, namespace, stateNamespace } = bundle;
  const document: JsonObject = { ...settings.object, metadata: undefined, name, version, namespace, stateNamespace };
  document.defaultTier = options.defaultTier ?? document.defaultTier;
  const roots = paths
    .filter((given) => given !== '-')
    .map((given) => (fs.statSync(given).isDirectory() ? given : path.dirname(given)));
  const parts = pack(
    [{ ...settings, object: document }, ...objects, ...(bundle.emptyFiles ?? []).map((source) => ({ source }))].map(
      (packed) => ({
        ...packed,
        source: within(roots, packed.source),
      }),
    ),
  );
  return {
    bundle,
    parts: parts.map((part) => ({ id: `${part.id}-${part.number}`, files: { [partNameOf(part)]: part.bytes } })),
  };
}

/** Where the folder lies must not change the output. */
function within(roots: readonly string[], source: string): string {
  return roots.map((root) => path.relative(root, source)).find((relative) => !relative.startsWith('..')) ?? source;
}

/** The executable's files, and the launcher that unpacks them. */
export function packProgram(folder: string): Part {
  const names = fs.readdirSync(folder).filter((name) => name.endsWith('.cjs'));
  const files = names.sort().map((name): [string, Buffer] => {
    const bytes = fs.readFileSync(path.join(folder, name));
    return name === LAUNCHER ? [name, bytes] : [`${name}.gz`, gzipSync(bytes)];
  });
  const digest = fingerprint(files.map(([name, bytes]) => `${name} ${bytes.toString('base64')}`).join('\n'));
  return { id: `program-${digest.slice(0, 10)}`, files: Object.fromEntries(files) };
}
