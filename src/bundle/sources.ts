import fs from 'node:fs';
import path from 'node:path';
import { openFilesProblem } from '../kube/open-files.ts';
import { TIERS, type Tier } from '../model/bundle.ts';
import { fileProblem, InputError } from '../model/errors.ts';
import { BUNDLE_TOO_LARGE, MAX_BUNDLE_BYTES } from './limits.ts';
import { parsePartName, type PartName } from './packed.ts';

export interface SourceFile {
  /** As the user would name it. */
  name: string;
  /** What to open. */
  location: string;
  folderTier: Tier | undefined;
  /** Changes when the file does. Absent for a pipe, which can be read only once. */
  stamp: string | undefined;
  size: number;
  /** Set if it is a part of a packed bundle. */
  part?: PartName;
}

export interface Listing {
  files: SourceFile[];
  problems: string[];
  /** Set once something could not be read for want of file descriptors. */
  isOutOfDescriptors?: boolean;
}

const MANIFEST_EXTENSION = /\.(ya?ml|json)$/i;

/** Finds the files behind the PATHs, each once and in a stable order. */
export function listFiles(paths: readonly string[]): Listing {
  const listing: Listing = { files: [], problems: [] };
  const seen = new Set<string>();

  function visit(name: string, location: string, isNamed: boolean): void {
    const part = parsePartName(path.basename(name));
    try {
      const stat = fs.statSync(location, { bigint: true });
      const wanted = stat.isDirectory() || isNamed || (stat.isFile() && (MANIFEST_EXTENSION.test(name) || part));
      const real = wanted && (stat.isFIFO() || stat.isSocket() ? location : fs.realpathSync.native(location));
      if (!real || seen.has(real)) return;
      seen.add(real);
      if (stat.isDirectory()) return visitFolder(name, real);
      const stamp = stat.isFile() ? [real, stat.ino, stat.size, stat.mtimeNs, stat.ctimeNs].join(' ') : undefined;
      listing.files.push({
        name,
        location: real,
        folderTier: folderTierOf(name),
        stamp,
        size: Number(stat.size),
        part,
      });
    } catch (error) {
      // A link that loops leads to nothing. One that dangles may have been a folder of manifests.
      const isLoop = (error as NodeJS.ErrnoException).code === 'ELOOP';
      const isOtherFile = path.extname(name) !== '' || isLoop;
      if (isNamed || part || MANIFEST_EXTENSION.test(name) || !isOtherFile || fs.existsSync(location)) {
        listing.problems.push(unreadable(listing, name, error));
      }
    }
  }

  function visitFolder(name: string, real: string): void {
    // kubelet swaps this link to update a mounted ConfigMap. Following it once gives one snapshot of all the files.
    const snapshot = path.join(real, '..data');
    const folder = fs.existsSync(snapshot) ? fs.realpathSync.native(snapshot) : real;
    for (const entry of fs.readdirSync(folder).sort()) {
      if (!entry.startsWith('.')) visit(path.join(name, entry), path.join(folder, entry), false);
    }
  }

  for (const given of new Set(paths)) {
    if (given !== '-') visit(given, given, true);
    else listing.files.push({ name: '<stdin>', location: '-', folderTier: undefined, stamp: undefined, size: 0 });
  }
  return listing;
}

export function unreadable(listing: Listing, name: string, error: unknown): string {
  const limit = openFilesProblem(error);
  if (limit) listing.isOutOfDescriptors = true;
  return `${name}: cannot be read: ${limit ?? fileProblem(error)}`;
}

function folderTierOf(name: string): Tier | undefined {
  const folders = path.dirname(path.normalize(name)).toLowerCase().split(path.sep);
  return folders.findLast((folder): folder is Tier => TIERS.includes(folder as Tier));
}

/** Refuses to go past `maxBytes`, so that an endless pipe ends too. */
export async function readSource(file: SourceFile, maxBytes = MAX_BUNDLE_BYTES): Promise<Buffer> {
  const tooLarge = (): InputError => new InputError(`${file.name}: ${BUNDLE_TOO_LARGE}`);
  if (file.size > maxBytes) throw tooLarge();
  if (file.stamp !== undefined) return fs.readFileSync(file.location);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of file.location === '-' ? process.stdin : fs.createReadStream(file.location)) {
    size += (chunk as Buffer).length;
    if (size > maxBytes) throw tooLarge();
    chunks.push(chunk as Buffer);
  }
  return Buffer.concat(chunks);
}
