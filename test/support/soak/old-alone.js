import assert from 'node:assert/strict';
import { eventually } from '../processes.js';

/** With the present release stopped, 0.1.0 must make a repair: else it could stand by for the whole soak unnoticed. */
export async function repairByOldAlone({ api }, { parts: [plain], instances: [, present] }) {
  const manifest = plain.manifests()[0];
  present.run.kill('SIGSTOP');
  try {
    await api.patch(manifest, { data: { key: 'edited' } });
    await eventually(
      async () => assert.deepEqual((await api.get(manifest)).data, manifest.data, 'release 0.1.0 repairs nothing'),
      120_000,
    );
  } finally {
    present.run.kill('SIGCONT');
  }
  return true;
}
