/** A container image's reference. */
export interface Image {
  /** As it is written. */
  repository: string;
  tag?: string;
  digest?: string;
}

const HOST = String.raw`[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?(?::\d+)?`;
const COMPONENT = String.raw`[a-z0-9](?:[a-z0-9._-]*[a-z0-9])?`;
const REFERENCE = new RegExp(
  String.raw`^((?:${HOST}/)?${COMPONENT}(?:/${COMPONENT})*)(?::(\w[\w.-]{0,127}))?(?:@([a-z0-9]+:[a-zA-Z0-9]+))?$`,
);
const MAX_LENGTH = 512;
const DOCKER_HUB = 'docker.io';

/** Many a word is a valid reference, so this does not tell that the text is meant as one. */
export function parseImage(text: string): Image | undefined {
  const [, repository, tag, digest] = (text.length <= MAX_LENGTH && REFERENCE.exec(text)) || [];
  return repository === undefined ? undefined : { repository, tag, digest };
}

export const formatImage = ({ repository, tag, digest }: Image): string =>
  `${repository}${tag ? `:${tag}` : ''}${digest ? `@${digest}` : ''}`;

export const namesRegistry = (repository: string): boolean => /^([^/]*[.:][^/]*|localhost)\//.test(repository);

/** With Docker Hub's short names written out: `busybox` is `docker.io/library/busybox`. */
export function fullRepository(repository: string): string {
  const full = namesRegistry(repository) ? repository : `${DOCKER_HUB}/${repository}`;
  return full.replace(/^(?:index\.|registry-1\.)?docker\.io\/(?=[^/]+(\/)?)/, (_registry, slash?: string) =>
    slash ? `${DOCKER_HUB}/` : `${DOCKER_HUB}/library/`,
  );
}

export const imageNameOf = ({ repository }: Image): string => repository.slice(repository.lastIndexOf('/') + 1);

/** Whether a field, flag or variable of this name holds an image. */
export const isImageField = (name: unknown): boolean => typeof name === 'string' && /image$|(^|_)IMAGE_/i.test(name);

/** Whether it is an image by its looks alone. `redis:6379`, `kube-system/dns:53` and `example.com/role` are none. */
export function looksLikeImage({ repository, tag, digest }: Image): boolean {
  if (digest) return true;
  return (
    tag !== undefined && (namesRegistry(repository) || (repository.includes('/') && /^v?\d+\.|^latest$/.test(tag)))
  );
}

/** By the prefix of a full repository, what replaces it. */
export type Mirrors = ReadonlyMap<string, string>;

/** The longest prefix wins. Undefined if none fits. */
export function mirrorOf(repository: string, mirrors: Mirrors): string | undefined {
  const full = fullRepository(repository);
  for (let end = full.length; end > 0; end = full.lastIndexOf('/', end - 1)) {
    const mirror = mirrors.get(full.slice(0, end));
    if (mirror !== undefined) return mirror + full.slice(end);
  }
  return undefined;
}

export function mirroredImage(text: string, mirrors: Mirrors): string {
  const image = parseImage(text);
  const repository = image && mirrorOf(image.repository, mirrors);
  return repository ? formatImage({ ...image, repository }) : text;
}
