import { mispredicted } from './outcomes.js';
import { kubeEnsure } from './product.js';

export const MERGES = { autoupdate: 'merge' };

/** The lines that a diff adds and removes, without their indentation. */
export const changedLines = (text = '') =>
  text
    .split('\n')
    .slice(2)
    .filter((line) => /^[-+]/.test(line))
    .map((line) => line[0] + line.slice(1).trim());

/** The object failed for a reason that names each cause, and blames neither the server nor the deadline. */
export function expectFailure(result, name, ...causes) {
  expect({ code: result.code, ...result.of(name) }).toMatchObject({ code: 1, outcome: 'failed' });
  const { reason } = result.of(name);
  for (const cause of causes) expect(reason).toMatch(cause);
  expect(reason).not.toMatch(/waiting for https:/);
  return reason;
}

/** Helpers that do not read the audit log, so tests that share a control plane can use them side by side. */
export function releasesOn(cluster) {
  const command = (s, ...words) =>
    kubeEnsure([...words, '--name', s.name, '--kubeconfig', cluster.kubeconfig, '-o', 'json']);

  /** Ships the objects and runs `once`, which must succeed. */
  async function release(s, objects, settings, ...flags) {
    s.ship(objects, settings);
    const result = await s.onceAlone(...flags);
    const failed = result.report?.objects.filter(({ outcome }) => outcome === 'failed');
    expect({ code: result.code, failed }).toEqual({ code: 0, failed: [] });
    return result;
  }

  return {
    release,
    diff: (s) => command(s, 'diff'),

    /** The same, after a `plan --exit-code` that must predict each outcome, conflict and `behind`. */
    async plannedRelease(s, objects, settings, ...flags) {
      s.ship(objects, settings);
      const plan = await s.plan('--exit-code', ...flags);
      const result = await release(s, objects, settings, ...flags);
      expect(mispredicted(plan.report?.objects, result.report.objects)).toEqual([]);
      const verdicts = ({ report }) =>
        Object.fromEntries(report.objects.map(({ name, behind, conflicts }) => [name, { behind, conflicts }]));
      expect(verdicts(plan)).toEqual(verdicts(result));
      return Object.assign(result, { plan });
    },

    /** The history's records of one type, newest first. */
    async records(s, wanted) {
      const { report } = await command(s, 'history');
      return report.records.filter(({ type }) => type === wanted);
    },

    /** Another `once` sends no write, no dry run and no Event. */
    async expectAtRest(s) {
      const proxy = await cluster.proxy();
      const result = await s.onceAlone('--kubeconfig', proxy.kubeconfig);
      const writes = proxy.requests
        .filter(({ method }) => method !== 'GET')
        .map(({ method, url }) => `${method} ${url}`);
      expect({ code: result.code, writes }).toEqual({ code: 0, writes: [] });
      expect(proxy.requests).not.toEqual([]);
      return result;
    },
  };
}
