/** `Kind.group/namespace/name`, without the parts that an object lacks. */
export function identityOf({ apiVersion, kind, namespace, name }) {
  const groupKind = [kind, ...apiVersion.split('/').slice(0, -1)].join('.');
  return [groupKind, namespace, name].filter(Boolean).join('/');
}

function byIdentity(objects) {
  const found = new Map();
  for (const object of objects) {
    if (found.has(identityOf(object))) throw new Error(`the report lists ${identityOf(object)} twice`);
    found.set(identityOf(object), object);
  }
  return found;
}

/** Maps `Kind/name` to the outcome. Objects that share those go by their identity, and the short key then throws. */
export function outcomesOf(objects) {
  const namesakes = new Map();
  // What `validate` and `status` list has no outcome.
  for (const object of byIdentity(objects.filter(({ outcome }) => outcome)).values()) {
    const key = `${object.kind}/${object.name}`;
    namesakes.set(key, [...(namesakes.get(key) ?? []), object]);
  }
  const outcomes = {};
  for (const [key, group] of namesakes) {
    for (const object of group) outcomes[group.length === 1 ? key : identityOf(object)] = object.outcome;
    if (key in outcomes) continue;
    Object.defineProperty(outcomes, key, {
      get() {
        throw new Error(`${key} is ambiguous: use one of ${group.map(identityOf).join(', ')}`);
      },
    });
  }
  return outcomes;
}

/** The objects whose outcome differs between the two reports, or that only one of them has. */
export function mispredicted(planned = [], done = []) {
  const [plan, once] = [byIdentity(planned), byIdentity(done)];
  return [...new Set([...plan.keys(), ...once.keys()])]
    .map((identity) => ({ identity, plan: plan.get(identity), once: once.get(identity) }))
    .filter((pair) => pair.plan?.outcome !== pair.once?.outcome);
}
