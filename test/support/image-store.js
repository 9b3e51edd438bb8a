import { execFile, spawnSync } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';
import { scratchFolder } from './processes.js';
import { ROOT, writeFiles } from './product.js';

// buildah's own are higher than some systems let it set.
const LIMITS = ['--ulimit=nofile=4096:4096', '--ulimit=nproc=4096:4096'];

/** The environment in which buildah keeps its images in a new folder. */
function privateEnvironment(driver) {
  const folder = scratchFolder();
  const files = {
    'storage.conf': `[storage]
driver = "${driver}"
graphroot = "${folder}/images"
runroot = "${folder}/run"
[storage.options.overlay]
skip_mount_home = "true"
`,
    // No network is set up, but buildah looks for netavark unless it is told otherwise.
    'containers.conf': `[network]
network_backend = "cni"
network_config_dir = "${folder}/networks"
`,
  };
  writeFiles(files, folder);
  return {
    ...process.env,
    CONTAINERS_STORAGE_CONF: path.join(folder, 'storage.conf'),
    CONTAINERS_CONF: path.join(folder, 'containers.conf'),
    TMPDIR: folder,
  };
}

/** Images that nothing else sees, so that a stand-in never shadows the real image of its name. */
export function createImageStore() {
  if (process.getuid() !== 0) throw new Error('The container tests need root, to mount images and to run runc');
  if (spawnSync('buildah', ['--version']).error) throw new Error('buildah is not on PATH: install it, as .ci/run does');
  // vfs works on any file system, but copies every layer.
  const overlay = privateEnvironment('overlay');
  const env = spawnSync('buildah', ['info'], { env: overlay }).status === 0 ? overlay : privateEnvironment('vfs');
  // In a mount namespace of its own, so that a run that is interrupted leaves nothing mounted.
  const run = async (...words) => (await promisify(execFile)('unshare', ['--mount', ...words], { env })).stdout.trim();
  const buildah = (...words) => run('buildah', ...words);

  return {
    /** Makes an image of a root folder, with flags of `buildah config`. */
    async add(name, root, config) {
      const container = await buildah('from', 'scratch');
      await buildah('copy', container, root, '/');
      await buildah('config', ...config, container);
      await buildah('commit', '--rm', container, name);
    },

    /** Builds deploy/Dockerfile. */
    make(name) {
      const flags = ['--isolation=chroot', '--network=host', '--pull=never', ...LIMITS];
      return run(
        'make',
        '-C',
        ROOT,
        'image',
        `IMAGE=${name}`,
        'IMAGE_BUILDER=buildah',
        `IMAGE_FLAGS=${flags.join(' ')}`,
      );
    },

    /** An image's files in a new folder, and its settings. */
    async unpack(name) {
      const root = path.join(scratchFolder(), 'root');
      const container = await buildah('from', '--pull=never', name);
      await run('sh', '-ec', 'files=$(buildah mount "$0"); cp -a "$files" "$1"', container, root);
      return { root, config: JSON.parse(await buildah('inspect', '--type=image', name)).OCIv1.config };
    },
  };
}
