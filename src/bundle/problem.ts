import type { Path } from '../util/json.ts';

/** A fault in one document. Whoever catches it knows the file. */
export class Problem extends Error {
  /** An offset in the document's text, or the path of a value. */
  readonly at: number | Path;

  constructor(message: string, at: number | Path = []) {
    super(message);
    this.at = at;
  }
}
