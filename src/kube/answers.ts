import { isObject, textAt, type JsonObject } from '../util/json.ts';

/** What the API server answers with. A proxy's own 200 must not pass for an empty list or an accepted write. */
export interface Answer {
  name: string;
  fits(body: JsonObject): boolean;
}

const hasName = (body: JsonObject): boolean => Boolean(textAt(body, ['metadata', 'name']));

export const OBJECT: Answer = { name: 'object', fits: hasName };

/** Reviews are not stored, and have no name. */
export const CREATED: Answer = {
  name: 'object',
  fits: (body) => hasName(body) || (typeof body.kind === 'string' && body.kind.endsWith('Review')),
};

export const DELETED: Answer = {
  name: 'object or Status',
  fits: (body) => hasName(body) || (body.kind === 'Status' && body.status === 'Success'),
};

export const LIST: Answer = {
  name: 'list',
  fits: ({ kind, metadata, items }) =>
    isObject(metadata) &&
    (Array.isArray(items)
      ? items.every((item) => isObject(item) && isObject(item.metadata))
      : !items && typeof kind === 'string' && kind.endsWith('List')),
};

export const WATCH_EVENT: Answer = {
  name: 'watch event',
  fits: ({ type, object }) =>
    typeof type === 'string' && isObject(object) && (type === 'ERROR' || isObject(object.metadata)),
};

const DISCOVERY = [
  { path: /^\/apis$/, kind: 'APIGroupList', field: 'groups' },
  { path: /^\/apis\/[^/]+$/, kind: 'APIGroup', field: 'versions' },
  { path: /^\/(api|apis\/[^/]+)\/[^/]+$/, kind: 'APIResourceList', field: 'resources' },
];

/** Some aggregated APIs leave out the kind, and some an empty list. */
export function answerAt(path: string): Answer {
  const known = DISCOVERY.find((entry) => entry.path.test(path));
  if (!known) return { name: 'content', fits: (body) => Object.keys(body).length > 0 };
  return { name: known.kind, fits: (body) => body.kind === known.kind || Array.isArray(body[known.field]) };
}
