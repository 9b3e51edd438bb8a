export default {
  roots: ['test'],
  testMatch: ['**/*.test.js'],
  // The corpus is other projects' manifests, so its suites exist only where someone has supplied it.
  testPathIgnorePatterns: process.env.KUBE_ENSURE_CORPUS ? [] : ['/test/corpus/'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': './test/support/transform.js' },
  globalSetup: './test/support/global-setup.js',
  testSequencer: './test/support/sequencer.js',
  testTimeout: 180_000,
  // The cluster suites mostly wait for servers and timers, so this may exceed the number of cores.
  maxWorkers: 3,
};
