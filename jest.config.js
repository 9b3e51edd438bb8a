const project = (displayName, folders, rest) => ({
  displayName,
  roots: folders.map((folder) => `test/${folder}`),
  testMatch: ['**/*.test.js'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': './test/support/transform.js' },
  ...rest,
});
const withServers = { globalSetup: './test/support/global-setup.js' };
// These suites apply other projects' manifests, so they exist only where someone has supplied those.
const supplied = ['corpus', 'releases'].filter((folder) => process.env[`KUBE_ENSURE_${folder.toUpperCase()}`]);

export default {
  projects: [
    project('unit', ['unit']),
    project('cli', ['cli']),
    project('cluster', ['cluster'], withServers),
    project('slow', ['slow', ...supplied], withServers),
    project('container', ['container'], withServers),
    project('oldest', ['cluster'], {
      ...withServers,
      testMatch: ['**/{restore,deploy}.test.js'],
      globals: { ON_OLDEST: true },
    }),
  ],
  testSequencer: './test/support/sequencer.js',
  testTimeout: 180_000,
  // The cluster suites mostly wait for servers and timers, so this may exceed the number of cores.
  maxWorkers: 4,
};
