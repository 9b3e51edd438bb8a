import { Problem } from '../problem.ts';

/** Lines that no manifest starts at the margin, and what they tell of the file. */
const FOREIGN_LINES: [line: RegExp, message: string][] = [
  [/^ {0,3}(```|~~~)/, 'this is a Markdown code fence: keep only what is between the fences'],
  [/^\s*<(!doctype|html|head|body|\?xml)\b/i, 'this is an HTML or XML page, not a manifest: download the raw file'],
  [/^(<{7}|>{7}) /, 'this is a merge conflict marker: resolve the conflict'],
  [/^(diff --git |@@ -\d)/, 'this is a diff, not a manifest: use the file that it changes'],
  [/^version https:\/\/git-lfs\./, 'this is a Git LFS pointer: run `git lfs pull`'],
  [/^\{\\rtf/, 'this is rich text: save it as plain text'],
  [
    /^([$%\u276f] |PS [^>]*> |\[?[-\w.]+@[-\w.]+[^$#]*[$#] |(sudo )?(cat|kubectl|helm|kustomize|oc) [^:]|EOF\s*$)/,
    'this line is from a shell, not from a manifest: remove the prompt, the command and any EOF',
  ],
];

const CHARACTERS: [character: RegExp, name: string, wayOut: string][] = [
  [/[\u00a0\u2007\u202f]/, 'a no-break space', 'type an ordinary space'],
  [/(?! )\p{Zs}/u, 'an unusual space', 'type an ordinary space'],
  [/\ufeff/, 'a byte order mark', 'delete it'],
  [/\p{Cf}/u, 'an invisible character', 'delete it'],
  [/[\u2018-\u201f]/, 'a typographic quote', 'type a straight quote'],
  [/[\u2010-\u2015\u2212]/, 'a typographic dash', 'type a hyphen'],
  [/\uff1a/, 'a full-width colon', 'type a colon and a space'],
];

// Up to the first character outside ASCII, if that is in the indentation or the key, or right after the colon.
const BEFORE_VALUE = /^[- \t{]*(?:["']?\w[-\w./]*["']?:?)?[^\0-\x7f]/u;
// What stands before the key, or the dash, of a scalar that may go on in the lines below.
const BEFORE_SCALAR = /^[- ]*(?=[^- #].*?: +[^\s#&!{[])|^[- ]*(?=- +[^\s#&!{[][^:]*$)/;

/** Names a character that passes for plain ASCII, or does not show at all. */
export function lookAlikeIn(text: string): string | undefined {
  for (const [pattern, name, wayOut] of CHARACTERS) {
    const code = pattern.exec(text)?.[0].codePointAt(0);
    if (code) return `${name} (U+${code.toString(16).toUpperCase().padStart(4, '0')}): ${wayOut}`;
  }
  return undefined;
}

/** What a web page, an editor or a terminal left in a document that failed to load. It never quotes the text. */
export function pastedFault(text: string): Problem | undefined {
  let scalarIndent = Infinity;
  for (const { 0: whole, index } of text.matchAll(/^.+/gm)) {
    const indent = whole.search(/[^ ]/);
    // The further lines of a value may hold anything.
    if (indent === -1 || indent > scalarIndent) continue;
    const line = whole.slice(0, 500);
    scalarIndent = BEFORE_SCALAR.exec(line)?.[0].length ?? Infinity;
    const foreign = FOREIGN_LINES.find(([pattern]) => pattern.test(line));
    if (foreign) return new Problem(foreign[1], index);
    const lookAlike = lookAlikeIn(BEFORE_VALUE.exec(line)?.[0] ?? '');
    if (lookAlike) return new Problem(`this line has ${lookAlike}`, index);
  }
  return undefined;
}
