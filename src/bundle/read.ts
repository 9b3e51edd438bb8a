import path from 'node:path';
import type { Tier } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { isObject, textAt, type Json, type JsonObject, type Path } from '../util/json.ts';
import { groupBy } from '../util/collections.ts';
import { decodeText } from './yaml/decode.ts';
import { splitDocuments, type Document } from './yaml/documents.ts';
import * as limits from './limits.ts';
import { itemsOf } from './lists.ts';
import { PACK_AGAIN, partNameOf, unpack } from './packed.ts';
import { Problem } from './problem.ts';
import { readSource, unreadable, type Listing, type SourceFile } from './sources.ts';

/** A map that stood in a file, by itself or in a List. */
export interface Found {
  object: JsonObject;
  folderTier: Tier | undefined;
  /** `file:line` of the object, or of a value in it. */
  placeOf(at?: number | Path): string;
}

const KUSTOMIZATION = 'this is a Kustomization: run `kustomize build FOLDER | kube-ensure COMMAND -`';

/** Finds the maps in a listing's files, and gives the names of the empty files. Faults are added to `problems`; passing a limit of the whole bundle throws. */
export async function readObjects(
  listing: Listing,
  problems: string[],
  onFound: (found: Found) => void,
): Promise<string[]> {
  const { files } = listing;
  const emptyFiles: string[] = [];
  const budget = { bytesLeft: limits.MAX_BUNDLE_BYTES };
  const checkProblems = (): void => {
    if (problems.length > limits.MAX_PROBLEMS) throw new InputError([...problems, 'too many problems to go on']);
  };
  const packs = groupBy(
    files.filter(({ part }) => part),
    ({ part }) => part!.id,
  );
  for (const parts of packs.values()) {
    const folder = path.dirname(parts[0]!.name);
    const bytes = await join(listing, parts, folder, budget);
    emptyFiles.push(...(await readPacked(bytes, folder, budget, (found) => (onFound(found), checkProblems()))));
  }
  for (const file of files.filter(({ part }) => !part)) {
    let text: string;
    try {
      text = await readText(file, budget);
    } catch (error) {
      problems.push(error instanceof InputError ? error.message : unreadable(listing, file.name, error));
      continue;
    }
    // `echo "$(render)"` leaves a line end. A comment or `---` shows that nothing is meant.
    if (!/\S/.test(text)) emptyFiles.push(file.name);
    for (const document of splitDocuments(text)) {
      readDocument(file, document, problems, onFound);
      checkProblems();
    }
  }
  return emptyFiles;
}

/** The same for a packed bundle. */
export async function readPacked(
  bytes: Buffer,
  name: string,
  budget: { bytesLeft: number },
  onFound: (found: Found) => void,
): Promise<string[]> {
  const emptyFiles: string[] = [];
  for await (const { source, folderTier, object } of unpack(bytes, name, budget)) {
    if (object) onFound({ object, folderTier, placeOf: () => source });
    else emptyFiles.push(source);
  }
  return emptyFiles;
}

async function readText(file: SourceFile, budget: { bytesLeft: number }): Promise<string> {
  const bytes = await readSource(file, budget.bytesLeft);
  budget.bytesLeft -= bytes.length;
  return decodeText(bytes, file.name);
}

async function join(
  listing: Listing,
  files: SourceFile[],
  folder: string,
  { bytesLeft }: { bytesLeft: number },
): Promise<Buffer> {
  const { id, count } = files[0]!.part!;
  const parts: Buffer[] = [];
  for (let number = 1; number <= count; number += 1) {
    const name = partNameOf({ id, number, count });
    const file = files.find((candidate) => path.basename(candidate.name) === name);
    if (!file)
      throw new InputError(`${folder}: part ${number} of ${count} of the packed bundle is missing: ${PACK_AGAIN}`);
    const bytes = await readSource(file, bytesLeft).catch((error: unknown) => {
      throw error instanceof InputError ? error : new InputError(unreadable(listing, file.name, error));
    });
    bytesLeft -= bytes.length;
    parts.push(bytes);
  }
  return Buffer.concat(parts);
}

function readDocument(file: SourceFile, document: Document, problems: string[], onFound: (found: Found) => void): void {
  const placeOf = (at: number | Path): string => `${file.name}:${document.lineOf(at)}`;

  const lineFor = ({ at, message }: Problem): string => `${placeOf(at)}: ${message}`;
  const before = problems.length;

  function visit(value: Json, at: Path): void {
    if (!isObject(value)) {
      problems.push(`${placeOf(at)}: expected an object with apiVersion and kind; separate objects with "---"`);
    } else if (isKustomization(value, file)) {
      problems.push(`${placeOf(at)}: ${KUSTOMIZATION}`);
    } else {
      const place = (inner: number | Path = []): string =>
        placeOf(typeof inner === 'number' ? inner : [...at, ...inner]);
      onFound({ object: value, folderTier: file.folderTier, placeOf: place });
    }
  }

  try {
    const value = document.parse();
    if (value !== null) for (const [item, at] of itemsOf(value)) visit(item, at);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    problems.push(lineFor(error));
  }
  const cause = problems.length > before && document.cause?.();
  // The rest stays: the document may have another fault too.
  if (cause) problems.splice(before, 0, lineFor(cause));
}

function isKustomization(object: JsonObject, file: SourceFile): boolean {
  const apiVersion = textAt(object, ['apiVersion']);
  if (apiVersion) return apiVersion.startsWith('kustomize.config.k8s.io/');
  return object.kind === 'Kustomization' || /^kustomization\./i.test(path.basename(file.name));
}

/** The documents that are not empty, of a file such as a kubeconfig. */
export function* readDocuments(bytes: Buffer, file: string): Generator<Json> {
  for (const document of splitDocuments(decodeText(bytes, file))) {
    try {
      const value = document.parse();
      if (value !== null) yield value;
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      throw new InputError(`${file}:${document.lineOf(error.at)}: ${error.message}`);
    }
  }
}
