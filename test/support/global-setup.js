import { findBinaries, NEWEST, OLDEST } from './binaries.js';

// Once, before the workers start, so that they do not race to install.
export default async function installControlPlanes() {
  await findBinaries(NEWEST);
  await findBinaries(OLDEST);
}
