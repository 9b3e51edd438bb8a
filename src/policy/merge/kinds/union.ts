import { isEqual, type JsonObject, type Path } from '../../../util/json.ts';
import { mergeWhole, type Kind } from '../kind.ts';
import { asMaps, mergeWithGroup } from './map.ts';

/** Fields that exclude each other are one value. Merged one by one, they could give an object that has two. */

interface Union {
  /** Undefined: every field but the name. */
  members?: string[];
  /** The field that says which member is in use. */
  discriminator?: string;
  /** What the discriminator is if it is left out. */
  implied?: string;
  /** The fields that hold it, or its list. Undefined where its members' names are enough to know it by. */
  within?: RegExp;
}

const UNIONS: Union[] = [
  { members: ['value', 'valueFrom'] },
  { members: ['configMapKeyRef', 'secretKeyRef', 'fieldRef', 'resourceFieldRef', 'fileKeyRef'], within: /^valueFrom$/ },
  { members: ['configMapRef', 'secretRef'], within: /^envFrom$/ },
  { members: ['exec', 'httpGet', 'tcpSocket', 'grpc', 'sleep'], within: /Probe$|^(postStart|preStop)$/ },
  { within: /^(volumes|sources)$/ },
  { members: ['subPath', 'subPathExpr'] },
  { members: ['minAvailable', 'maxUnavailable'] },
  { members: ['url', 'service'], within: /^clientConfig$/ },
  { members: ['service', 'resource'], within: /^(backend|defaultBackend)$/ },
  { members: ['name', 'number'], within: /^port$/ },
  { members: ['value'], discriminator: 'operator', implied: 'Equal', within: /^tolerations$/ },
  { members: ['values'], discriminator: 'operator', within: /^match(Expressions|Fields)$/ },
  { members: ['rollingUpdate'], discriminator: 'type', implied: 'RollingUpdate' },
  { members: ['localhostProfile'], discriminator: 'type' },
  { members: ['externalName'], discriminator: 'type' },
  { members: ['limited', 'exempt'], discriminator: 'type' },
  { members: ['queuing'], discriminator: 'type' },
  {
    members: ['resource', 'containerResource', 'pods', 'object', 'external'],
    discriminator: 'type',
    within: /^metrics$/,
  },
  { members: ['value', 'averageValue', 'averageUtilization'], discriminator: 'type', within: /^target$/ },
];

export const mergeUnion: Kind = (sides, place) => {
  const maps = asMaps(sides, place);
  const group = maps && switchedUnion(maps[1], maps[2], place.path);
  return group && mergeWithGroup(maps, place, group, (parts) => mergeWhole(parts, place));
};

/** The fields of a union of which two maps have chosen different members. */
export function switchedUnion(ours: JsonObject, theirs: JsonObject, path: Path): string[] | undefined {
  const holder = String(path.findLast((step) => typeof step === 'string'));
  // Their keys are anybody's to choose.
  if (/^(data|binaryData|stringData|labels|annotations)$/.test(holder)) return undefined;
  for (const { members, discriminator, implied, within } of UNIONS) {
    if (within && !within.test(holder)) continue;
    if (!members && typeof path.at(-1) !== 'number') continue;
    const fields = members ?? [ours, theirs].flatMap((map) => Object.keys(map)).filter((key) => key !== 'name');
    const chosenIn = (map: JsonObject): string[] => fields.filter((field) => map[field] !== undefined);
    const [mine, wanted] = [chosenIn(ours), chosenIn(theirs)];
    // A side that has several members shows that they do not exclude each other here.
    if (isEqual(mine, wanted) || [mine, wanted].some((chosen) => new Set(chosen).size > 1)) continue;
    const isSwitched = discriminator
      ? (ours[discriminator] ?? implied) !== (theirs[discriminator] ?? implied)
      : mine[0] && wanted[0];
    if (isSwitched) return discriminator ? [discriminator, ...fields] : fields;
  }
  return undefined;
}
