import type { Path } from '../../util/json.ts';

/** Why a change cannot be made to a manifest. The user's own text is always in quotes. */
export class OverlayFault extends Error {
  /** In the change. */
  readonly path: Path;

  constructor(message: string, path: Path) {
    super(message);
    this.path = path;
  }
}
