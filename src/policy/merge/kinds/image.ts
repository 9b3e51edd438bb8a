import { formatImage, fullRepository, imageNameOf, isImageField, looksLikeImage } from '../../../model/image.ts';
import { mirrorOf, namesRegistry, parseImage, type Image, type Mirrors } from '../../../model/image.ts';
import { areAll, conflictBetween, isText, mapSides, mergeTrivially, type Kind, type Sides } from '../kind.ts';

/** An image's repository is merged apart from its tag and digest, so that a mirror gets each release's version. */
export const mergeImage: Kind = (sides, place) => {
  const images = mapSides(sides, (side) => (isText(side) ? parseImage(side) : undefined));
  if (!areAll(images, (image) => image !== undefined)) return undefined;
  const [base, ours, theirs] = images;
  const isImage = looksLikeImage(base) || (looksLikeImage(ours) && imageNameOf(base) === imageNameOf(ours));
  if (!isImage && !isImageField(place.path.at(-1))) return undefined;

  const [repository, version] = [mergeRepository(images), mergeVersion(images)];
  if (isOtherProgram(images)) return conflictBetween(sides[1], sides[2], place);
  const released = formatImage({ ...(version ?? theirs), repository: repository ?? theirs.repository });
  // Half of a change would be an image that nobody wrote.
  return repository && version ? { value: released, conflicts: [] } : conflictBetween(sides[1], released, place);
};

/** One program's tags say nothing of another's. A mirror, which is in another registry, may have any name. */
function isOtherProgram([base, ours, theirs]: Sides<Image>): boolean {
  const registryOf = ({ repository }: Image): string => fullRepository(repository).split('/')[0]!;
  const isRenamed = (image: Image): boolean =>
    !imageNameOf(image).includes(imageNameOf(base)) && !imageNameOf(base).includes(imageNameOf(image));
  const hasOwnVersion = (image: Image, other: Image): boolean => image.tag !== base.tag && image.tag !== other.tag;
  if (imageNameOf(ours) === imageNameOf(theirs)) return false;
  const isReplaced = isRenamed(ours) && registryOf(ours) === registryOf(base);
  return (isReplaced && hasOwnVersion(theirs, ours)) || (isRenamed(theirs) && hasOwnVersion(ours, theirs));
}

function mergeRepository(images: Sides<Image>): string | undefined {
  const [base, ours, theirs] = images;
  const [old, mine, wanted] = mapSides(images, ({ repository }) => fullRepository(repository));
  if (mine === old) return wanted === old && ours.repository !== base.repository ? ours.repository : theirs.repository;
  if (wanted === old || wanted === mine) return ours.repository;
  // A mirror that has the registry in its paths serves any registry.
  if (ours.repository.endsWith(`/${old}`)) return ours.repository.slice(0, -old.length) + wanted;
  return mirrorOf(wanted, mirrorsIn(base, ours));
}

function mergeVersion(images: Sides<Image>): Omit<Image, 'repository'> | undefined {
  const [base, ours, theirs] = images;
  // A copy in a mirror often has another digest, so operators leave it out.
  if (ours.tag === base.tag && base.digest && !ours.digest && ours.tag && theirs.tag) return { tag: theirs.tag };
  const merged = mergeTrivially(mapSides(images, ({ tag, digest }) => ({ tag, digest })));
  return merged?.value as Omit<Image, 'repository'> | undefined;
}

/** What it tells that the operator has moved an image: of its repository, and of the others beside it. */
export function mirrorsIn(original: Image, moved: Image): Mirrors {
  const [from, to] = [fullRepository(original.repository), moved.repository];
  if (from === fullRepository(to)) return new Map();
  const [before, after] = [from.split('/'), to.split('/')];
  // Another repository in the same registry is a fork, which says nothing of the rest.
  if (!namesRegistry(to) || fullRepository(to).startsWith(`${before[0]}/`)) return new Map([[from, to]]);
  while (before.length > 1 && after.length > 1 && before.at(-1) === after.at(-1))
    [before, after].forEach((it) => it.pop());
  return new Map([[before.join('/'), after.join('/')]]);
}
