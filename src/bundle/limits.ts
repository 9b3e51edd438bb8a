const MIB = 1024 * 1024;

export const MAX_OBJECTS = 50_000;
export const MAX_BUNDLE_BYTES = 256 * MIB;
/** The API server's own limit for a request. */
export const MAX_OBJECT_BYTES = 3 * MIB;
export const MAX_DEPTH = 500;
/** The `yaml` package needs some 300 bytes of heap for each token. A CRD of 3 MiB has about 400,000. */
export const MAX_TOKENS = 1_000_000;
/** More than a person will read; also bounds the work on a file that is not YAML at all. */
export const MAX_PROBLEMS = 1000;

export const TOO_MANY_OBJECTS = 'the bundle has more than 50,000 objects, which is the limit: split it';
export const BUNDLE_TOO_LARGE = 'the bundle is larger than 256 MiB, which is the limit: split it';
export const OBJECT_TOO_LARGE = "the object is larger than 3 MiB, which is the API server's limit: split it";
export const ALIASES_TOO_LARGE = 'aliases expand to more than 3 MiB, which is the limit for an object';
export const TOO_DEEP = 'the nesting is more than 500 deep, which is the limit';
export const TOO_MANY_TOKENS =
  'the document has more than 1,000,000 tokens, which is the limit (an object may have 3 MiB): split it with ---';
