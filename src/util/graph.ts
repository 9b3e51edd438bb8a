/**
 * Sorts nodes so that each comes after those that it points to. Edges that close a cycle are passed over, and
 * `cycle` is the first of those cycles. It does not recurse, so a chain may be of any length.
 */
export function sortTopologically<T>(
  nodes: Iterable<T>,
  edgesOf: (node: T) => readonly T[],
): { sorted: T[]; cycle: T[] } {
  const sorted = new Set<T>();
  let cycle: T[] = [];
  for (const root of nodes) {
    const path = new Set([root]);
    const stack = sorted.has(root) ? [] : [{ node: root, left: [...edgesOf(root)] }];
    while (stack.length > 0) {
      const { node, left } = stack.at(-1)!;
      const next = left.pop();
      if (next === undefined) {
        stack.pop();
        path.delete(node);
        sorted.add(node);
      } else if (path.has(next)) {
        if (cycle.length === 0) cycle = [...path].slice([...path].indexOf(next));
      } else if (!sorted.has(next)) {
        path.add(next);
        stack.push({ node: next, left: [...edgesOf(next)] });
      }
    }
  }
  return { sorted: [...sorted], cycle };
}
