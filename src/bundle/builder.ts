import { SELECTOR_ON_CLUSTER_SCOPE, type Contents, type Manifest, type Settings, type Tier } from '../model/bundle.ts';
import { definitionOf } from '../model/crd.ts';
import { InputError } from '../model/errors.ts';
import { fingerprint, stringifyJson, textAt, type JsonObject } from '../util/json.ts';
import { stageOf, traitsOf } from '../model/kinds.ts';
import { AFTER, DEFAULT_STATE_NAMESPACE, inventoryNameOf, isMerge, NAMESPACE_SELECTOR } from '../model/names.ts';
import { describe, groupKindOf, isCrd, isSecret, keyIn, keyOf, referenceTo } from '../model/object.ts';
import type { Kind, KubeObject, Reference } from '../model/object.ts';
import { quote } from '../util/text.ts';
import { isPlainName, mayBeSecret, redactQuotes } from '../observe/redact.ts';
import { operatorsApfFields } from '../policy/apf.ts';
import { readAfter, type WrittenAfter } from './after.ts';
import { checkObject } from './check.ts';
import { directivesIn, readDirectives } from './directives.ts';
import { checkDirectives, kindOf, placesOf, type Draft } from './draft.ts';
import { applyOverlays } from './overlay/apply.ts';
import { isOverlay, readOverlay, type Overlay } from './overlay/document.ts';
import { hookOf } from '../model/hooks.ts';
import * as limits from './limits.ts';
import { normalise } from './normalise.ts';
import type { Problem } from './problem.ts';
import type { Found } from './read.ts';
import { canonicalText } from './revision.ts';
import { isSettings, overrideFault, readSettings, type WrittenSettings } from './settings.ts';
import { warningObjects } from './warn-on-edit.ts';

const SELECTOR_BESIDE_NAMESPACE = `it has both a namespace and ${NAMESPACE_SELECTOR}: remove one of them`;

/** Checks objects one by one, wherever they come from, and makes a bundle's contents of them. */
export class BundleBuilder {
  /** One line for each. Whoever reads the objects adds their own. */
  readonly problems: string[] = [];
  /** After `build`, as the Overlays have left them. */
  drafts: Draft[] = [];
  readonly #overlays: Overlay[] = [];
  readonly #leftOut: string[] = [];
  /** The Bundle document. */
  document: { object: JsonObject; written: WrittenSettings; source: string; isFaulty: boolean } | undefined;

  add(found: Found): void {
    const { object, folderTier } = found;
    const source = found.placeOf();
    const faults: Problem[] = [];
    const report = (subject: string): void => {
      for (const { at, message } of faults) {
        this.problems.push(`${found.placeOf(at)}: ${subject}${mayBeSecret(object) ? redactQuotes(message) : message}`);
      }
    };
    if (isOverlay(object)) {
      this.#overlays.push(readOverlay(found, faults));
      return report('Overlay: ');
    }
    if (isSettings(object)) {
      if (this.document)
        this.problems.push(`${source}: a second Bundle document; the first is at ${this.document.source}`);
      const written = readSettings(object, faults);
      this.document ??= { object, written, source, isFaulty: faults.length > 0 };
      return report('Bundle: ');
    }
    // Before the checks: a hook may well have a generateName, or the name of another object.
    const hook = hookOf(object);
    if (hook && !hook.isInstalled) {
      return void this.#leftOut.push(`${subjectOf(object) ?? 'a manifest'} (${hook.events.join(', ')}) at ${source}`);
    }
    faults.push(...checkObject(object));
    const written = object as KubeObject;
    const isValid = faults.length === 0;
    faults.push(...checkDirectives(object, folderTier));
    const subject = faults.length > 0 && textAt(object, ['metadata', 'name']) && subjectOf(object);
    report(subject ? `${subject}: ` : '');
    const places = placesOf(object, (at) => found.placeOf(at));
    if (isValid) this.drafts.push({ written, folderTier, sources: [source], places, isFaulty: faults.length > 0 });
    if (this.drafts.length > limits.MAX_OBJECTS) throw new InputError(`${source}: ${limits.TOO_MANY_OBJECTS}`);
  }

  /** `options` override the Bundle document, and `nameless` stands in for a missing name. Throws an InputError that lists every problem. */
  build(options: WrittenSettings, nameless?: string): Contents {
    const { problems } = this;
    const leftOut = this.#leftOut;
    const written = this.document?.written ?? {};
    const settings: Settings = {
      name: options.name ?? written.name ?? nameless ?? '',
      version: options.version ?? written.version,
      namespace: options.namespace ?? written.namespace ?? 'default',
      stateNamespace: options.stateNamespace ?? written.stateNamespace ?? DEFAULT_STATE_NAMESPACE,
      isStateNamespaceAssumed: (options.stateNamespace ?? written.stateNamespace) === undefined,
    };
    for (const [field, text] of Object.entries(options)) {
      const fault = typeof text === 'string' && overrideFault(field, text);
      if (fault) problems.push(`the ${field} cannot be ${quote(text)}: ${fault}`);
    }
    const defaults = {
      tier: options.defaultTier ?? written.defaultTier ?? 'suggested',
      merges: isMerge(options.autoupdate ?? written.autoupdate),
    };
    // An object that was refused would pass for an unknown target.
    if (this.#overlays.length > 0 && problems.length === 0)
      this.drafts = applyOverlays(
        this.drafts,
        this.#overlays,
        placementAmong(this.drafts, settings).referenceOf,
        problems,
      );
    const manifests = toManifests(this.drafts, settings, defaults, problems);

    if (problems.length === 0 && manifests.length === 0) {
      const but = leftOut.length > 0 ? ` but hooks that no install or upgrade runs (${leftOut.join('; ')})` : '';
      problems.push(
        `the bundle has no objects${but}: check the path, or use \`kube-ensure remove\` to take a bundle away`,
      );
    }
    if (settings.name === '' && nameless === undefined && manifests.length > 0 && !this.document?.isFaulty) {
      problems.push(
        'the bundle has no name: pass --name, or add a document with apiVersion: kube-ensure.io/v1, kind: Bundle and name',
      );
    }
    if (options.warnOnEdit ?? written.warnOnEdit) {
      const place = options.warnOnEdit ? 'settings' : this.document!.source;
      addWarning(manifests, settings, `${place} (warnOnEdit)`, problems);
    }
    if (problems.length > 0) throw new InputError(problems);
    manifests.sort((left, right) => stageOf(left) - stageOf(right));
    const mirrors = this.#overlays.map((overlay) => overlay.mirrors).filter(({ size }) => size > 0);
    return { ...settings, manifests, leftOut, ...(mirrors.length > 0 && { mirrors }) };
  }
}

/** Suggested whatever the default, so that no startup fails for want of a warning. */
function addWarning(manifests: Manifest[], settings: Settings, source: string, problems: string[]): void {
  const drafts = warningObjects(settings, manifests).map((written) => ({
    written,
    folderTier: undefined,
    sources: [source],
    isFaulty: false,
  }));
  for (const added of toManifests(drafts, settings, { tier: 'suggested', merges: false }, problems)) {
    const rival = manifests.find(({ key }) => key === added.key);
    if (rival) problems.push(`${rival.source}: ${describe(rival)}: warnOnEdit uses this name: choose another`);
    manifests.push({ ...added, isOptional: true });
  }
}

/** Names a document that has not passed the checks. */
function subjectOf(object: JsonObject): string | undefined {
  const [written, generateName, namespace = ''] = ['name', 'generateName', 'namespace'].map((field) =>
    textAt(object, ['metadata', field])?.slice(0, 253),
  );
  const name = written || generateName;
  const { apiVersion, kind } = kindOf(object);
  if (!kind || !name || (mayBeSecret(object) && ![kind, namespace, name].every(isPlainName))) return undefined;
  return describe({ apiVersion, kind: kind.slice(0, 63), namespace, name });
}

/** Where objects go, as far as that is known without a cluster. */
function placementAmong(
  drafts: Draft[],
  settings: Settings,
): { isClusterScoped: (kind: Kind) => boolean; referenceOf: (written: KubeObject) => Reference } {
  const definitions = drafts
    .map(({ written }) => written)
    .filter(isCrd)
    .map(definitionOf);
  const clusterScoped = new Set(definitions.filter(({ namespaced }) => !namespaced).map(({ groupKind }) => groupKind));
  const isClusterScoped = (kind: Kind): boolean => traitsOf(kind).clusterScoped || clusterScoped.has(groupKindOf(kind));
  function referenceOf(written: KubeObject): Reference {
    const { namespace, annotations } = written.metadata;
    const hasNone = isClusterScoped(written) || annotations?.[NAMESPACE_SELECTOR] !== undefined;
    return { ...referenceTo(written), namespace: hasNone ? '' : namespace || settings.namespace };
  }
  return { isClusterScoped, referenceOf };
}

function toManifests(
  drafts: Draft[],
  settings: Settings,
  defaults: { tier: Tier; merges: boolean },
  problems: string[],
): Manifest[] {
  const placement = placementAmong(drafts, settings);
  const inventoryKey = `ConfigMap/${settings.stateNamespace}/${inventoryNameOf(settings.name)}`;
  const byKey = new Map<string, Manifest>();
  const afters = new Map<Manifest, WrittenAfter>();

  for (const { written, folderTier, sources, places, isFaulty } of drafts) {
    const source = sources.join(', ');
    const body = normalise(written);
    const annotations = written.metadata.annotations ?? {};
    const selector = annotations[NAMESPACE_SELECTOR]?.trim();
    const isClusterScoped = placement.isClusterScoped(body);
    const reference = placement.referenceOf(written);
    if (reference.namespace) body.metadata.namespace = reference.namespace;
    else delete body.metadata.namespace;
    // Templates of one name differ by their selectors.
    const key = selector === undefined ? keyOf(reference) : keyIn(keyOf(reference), `{${selector}}`);
    const complain = (message: string, place = source): void =>
      void problems.push(`${place}: ${describe(reference)}: ${message}`);
    if (selector !== undefined && (isClusterScoped || written.metadata.namespace))
      complain(isClusterScoped ? SELECTOR_ON_CLUSTER_SCOPE : SELECTOR_BESIDE_NAMESPACE, places?.[NAMESPACE_SELECTOR]);

    // Only now is the tier known, as the Bundle document may come last.
    const faults: Problem[] = [];
    const directives = readDirectives(body, annotations, folderTier ?? defaults.tier, faults, defaults.merges);
    directives.ignore = [...directives.ignore, ...operatorsApfFields(body)];
    if (!isFaulty) faults.forEach(({ message }) => complain(message));

    const text = canonicalText(body, directives);
    const bytes = Buffer.byteLength(isSecret(body) ? stringifyJson(body) : text);
    if (bytes > limits.MAX_OBJECT_BYTES) complain(limits.OBJECT_TOO_LARGE);
    if ((selector === undefined ? key : keyIn(key, settings.stateNamespace)) === inventoryKey)
      complain("this is the name of the bundle's inventory: choose another");
    const first = byKey.get(key);
    if (first) complain(`it is defined twice; the first is at ${first.source}`);
    else
      byKey.set(
        key,
        Object.assign({}, reference, directives, {
          key,
          body,
          bytes,
          source,
          written: directivesIn(annotations),
          fingerprint: fingerprint(text),
        }),
      );
    if (!first && places?.[AFTER]) afters.set(byKey.get(key)!, { text: annotations[AFTER]!, place: places[AFTER] });
  }
  const manifests = [...byKey.values()];
  // An object that was refused would pass for an unknown name.
  if (afters.size > 0 && problems.length === 0) readAfter(manifests, afters, problems);
  return manifests;
}
