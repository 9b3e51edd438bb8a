import { describe, isSecret, type Kind } from '../../model/object.ts';
import type { Logger } from '../../observe/log.ts';

/** The object that a request is about or, without a name, its kind. */
export interface Subject extends Kind {
  namespace?: string;
  name?: string;
}

const MAX_REMEMBERED = 10_000;
// A webhook's warning about a Secret could quote it.
const WITHHELD = 'its text is left out, as it could quote the Secret (`kubectl apply --dry-run=server` shows it)';

/** Logs each of the server's warnings once, with the object that drew it. */
export class Warnings {
  private readonly logger: Logger;
  private readonly said = new Set<string>();

  constructor(logger: Logger) {
    this.logger = logger;
  }

  note(header: string, method: string, subject: Subject | undefined): void {
    const { apiVersion = '', kind = '', namespace = '', name } = subject ?? {};
    const about = name ? describe({ apiVersion, kind, namespace, name }) : kind;
    for (const warning of textsOf(header)) {
      const text = isSecret({ apiVersion, kind }) ? WITHHELD : warning;
      const [ofKind, ofObject] = [`${apiVersion} ${kind}: ${text}`, `${apiVersion} ${about}: ${text}`];
      if (this.said.has(ofKind) || this.said.has(ofObject)) continue;
      if (this.said.size >= MAX_REMEMBERED) this.said.clear();
      // A read passes no admission, so its warning holds for the whole kind, as a deprecation does.
      this.said.add(method === 'GET' ? ofKind : ofObject);
      this.logger.warn({ ...subject }, `${about && `${about}: `}the server warns: ${text}`);
    }
  }
}

/** Node.js joins the headers with commas, and reads them as Latin-1. Codes other than 299 come from caches. */
function textsOf(header: string): string[] {
  const warnings = Buffer.from(header, 'latin1')
    .toString()
    .matchAll(/(\d{3}) \S+ "((?:[^"\\]|\\.)*)"/g);
  return [...warnings].filter(([, code]) => code === '299').map(([, , text]) => text!.replace(/\\(.)/g, '$1'));
}
