import { isImageField, looksLikeImage, mirroredImage, namesRegistry, parseImage } from '../../model/image.ts';
import type { Image, Mirrors } from '../../model/image.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import { isObject, type Json, type JsonObject } from '../../util/json.ts';
import { isText } from '../merge/kind.ts';

/** An Overlay's `images`. Many a word is a valid reference, so what stands around it must say that it is an image. */

interface Context {
  /** Of the field, flag or variable. */
  name: string | undefined;
  /** A value of a flag, a variable or a ConfigMap, or a container's field. */
  isSetting: boolean;
}

/** A word that is no part of a URL or a longer path, and the name that it is assigned to. */
const WORD =
  /(?:(?<![\w.-])([\w.-]{1,100})["']?(?:[ \t]*[:=][ \t]*|(?<=-\w+)[ \t]+)["']?)?(?<![\w./:@$*{}-])([a-zA-Z\d][\w./:@-]*)/g;
const NO_IMAGE =
  /^(true|false|yes|no|on|off|null|none|auto|default|(en|dis)abled?|always|never|latest|[\d.]+)$|\.(png|jpe?g|gif|svg|ico|webp|img|iso|qcow2)$/;
const PROSE = /^(description|summary|message|labels|matchLabels)$/;

/** Undefined if it has no image to rewrite. */
export function withMirroredImages(object: KubeObject, mirrors: Mirrors): KubeObject | undefined {
  if (mirrors.size === 0 || isSecret(object)) return undefined;

  function whole(text: string, context: Context): string | undefined {
    const image = parseImage(text);
    const mirrored = image && isMeant(image, context) ? mirroredImage(text, mirrors) : text;
    return mirrored === text ? undefined : mirrored;
  }

  function inText(text: string, context: Context): string {
    if (!text.includes('/') && !/image/i.test(text) && !isImageField(context.name)) return text;
    const [flag = '', name = context.name] = /^--?([\w.-]+)=/.exec(text) ?? [];
    const mirrored = whole(text.slice(flag.length), { name, isSetting: context.isSetting || flag !== '' });
    if (mirrored) return flag + mirrored;
    const hasPods = text.includes('ontainers');
    return replaceWords(text, (word, key) =>
      whole(word, { name: key, isSetting: key !== undefined && (key.startsWith('-') || (hasPods && key === 'image')) }),
    );
  }

  function visit(value: Json, context: Context): Json {
    if (isText(value)) return inText(value, context);
    if (Array.isArray(value)) {
      const items = value.map((item, at) => {
        const flag = isText(value[at - 1]) ? /^--?([\w.-]+)$/.exec(value[at - 1] as string)?.[1] : undefined;
        return visit(item, flag ? { name: flag, isSetting: true } : { ...context, name: undefined });
      });
      return items.every((item, at) => item === value[at]) ? value : items;
    }
    if (!isObject(value)) return value;
    const changed = Object.entries(value).flatMap(([key, child]) => {
      const mirrored = child && !PROSE.test(key) ? visit(child, contextOf(value, key, context)) : child;
      return mirrored === child ? [] : [[key, mirrored] as const];
    });
    return changed.length > 0 ? { ...value, ...Object.fromEntries(changed) } : value;
  }

  const mirrored = visit(object, { name: undefined, isSetting: false });
  return mirrored === object ? undefined : (mirrored as KubeObject);
}

function contextOf(map: JsonObject, key: string, outer: Context): Context {
  if (key === 'value' && isText(map.name)) return { name: map.name, isSetting: true };
  // An image volume's.
  if (key === 'reference' && outer.name === 'image') return { name: 'image', isSetting: true };
  return { name: key, isSetting: outer.name === 'data' || (key === 'image' && isText(map.name)) };
}

function replaceWords(text: string, replace: (word: string, key: string | undefined) => string | undefined): string {
  return text.replace(WORD, (all: string, key: string | undefined, found: string, at: number) => {
    // A sentence may end after it. A template or a pattern may go on.
    const word = found.replace(/\.$/, '');
    const replaced = /[*${]/.test(text[at + all.length] ?? '') ? undefined : replace(word, key);
    return replaced ? all.slice(0, -found.length) + replaced + found.slice(word.length) : all;
  });
}

function isMeant(image: Image, { name = '', isSetting }: Context): boolean {
  const { repository, tag } = image;
  if (looksLikeImage(image)) return true;
  if (namesRegistry(repository)) return isSetting || /image|repo/i.test(name);
  const parts = repository.split('/').length;
  if (!isImageField(name) || parts > 2 || NO_IMAGE.test(repository)) return false;
  return tag !== undefined || (/image$/i.test(name) && (parts === 2 || isSetting));
}
