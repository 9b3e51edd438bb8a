import { findBinaries, NEWEST, OLDEST } from './binaries.js';

export default async function prepareControlPlanes() {
  // The servers then collect garbage less often, which leaves more CPU time for the tests.
  process.env.GOGC ??= '400';
  // Once, before the workers start, so that they do not race to install.
  await findBinaries(NEWEST);
  await findBinaries(OLDEST);
}
