// Says whether a result is right. It shares no code with the product.
import { COMMENT } from './edits.js';
import { contentOf, isMap } from './files.js';

export const VERDICTS = ['right', 'needless conflict', 'silently wrong'];

const BOOKKEEPING = /^((bundle\.)?kube-ensure\.io\/|kubectl\.kubernetes\.io\/last-applied|deprecated\.daemonset\.)/;
const UNORDERED = new Set(['tolerations', 'volumes', 'volumeMounts', 'ports']);
const sorted = (items) => items.map((item) => JSON.stringify(item)).sort();

function permissionsOf(rules) {
  const permissions = rules.flatMap(
    ({ verbs, apiGroups = [], resources = [], resourceNames, nonResourceURLs = [] }) => {
      const kinds = apiGroups.flatMap((group) => resources.map((resource) => `${group} ${resource}`));
      const targets = kinds.flatMap((kind) =>
        resourceNames?.length ? resourceNames.map((it) => `${kind} ${it}`) : kind,
      );
      return verbs.flatMap((verb) => [...targets, ...nonResourceURLs].map((target) => `${verb} ${target}`));
    },
  );
  return [...new Set(permissions)].sort();
}

/** Flags may move, but one that is there twice counts twice. Other words keep their order. */
function commandLineOf(words) {
  const [flags, others] = [[], []];
  words.forEach((word, index) => {
    if (word.startsWith('-')) flags.push(word);
    else if (/^-[^=]+$/.test(words[index - 1] ?? '')) flags.push(`${flags.pop()}=${word}`);
    else others.push([word, flags.length > 0]);
  });
  return { flags: flags.sort(), others };
}

/** A variable may move, as long as the same references in it can be expanded. */
const variablesOf = (env) =>
  env.map((variable, index) => ({
    ...variable,
    uses: env
      .slice(0, index)
      .flatMap(({ name }) => (variable.value?.includes(`$(${name})`) ? name : []))
      .sort(),
  }));

function mapValues(map, change) {
  const keys = Object.keys(map).sort();
  return Object.fromEntries(keys.map((key) => [key, change(map[key], key)]));
}

function withSortedKeys(value) {
  if (Array.isArray(value)) return value.map(withSortedKeys);
  return isMap(value) ? mapValues(value, withSortedKeys) : value;
}

function fileMeaning(text) {
  const content = contentOf(text);
  return content ? { content: withSortedKeys(content), hasComment: text.includes(COMMENT) } : text;
}

function specMeaning(value, field) {
  if (isMap(value)) return mapValues(value, specMeaning);
  if (!Array.isArray(value)) return value;
  if (field === 'args' || field === 'command') return commandLineOf(value);
  const items = (field === 'env' ? variablesOf(value) : value).map((item) => specMeaning(item));
  return field === 'env' || UNORDERED.has(field) ? sorted(items) : items;
}

/** What an object says, apart from its form, its name and its status. */
export function meaningOf({ metadata, data, rules, ...rest }) {
  const own = (map) => sorted(Object.entries(map ?? {}).filter(([key]) => !BOOKKEEPING.test(key)));
  return {
    ...specMeaning({ ...rest, status: undefined }),
    labels: own(metadata.labels),
    annotations: own(metadata.annotations),
    data: mapValues(data ?? {}, fileMeaning),
    rules: permissionsOf(rules ?? []),
  };
}

/** `object` is what a tool left, if anything. It `complained` if it reported a conflict, a delay or an error. */
export function judge({ object, complained }, right) {
  if (complained) return 'needless conflict';
  const isRight = object && JSON.stringify(meaningOf(object)) === JSON.stringify(meaningOf(right));
  return isRight ? 'right' : 'silently wrong';
}
