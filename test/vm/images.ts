// Builds the guest's kernel, initrd and root disk from Debian's packages, and keeps them under .cache/vm/.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { REPO } from '../support/cli.js';

const CACHE = process.env.STACKPROBE_VM_CACHE ?? join(REPO, '.cache/vm');
const DEBIAN_ARCH = { x64: 'amd64', arm64: 'arm64' };
const KERNELS = {
  '5.10': { suite: 'bullseye', metapackage: 'linux-image' },
  '6.1': { suite: 'bookworm', metapackage: 'linux-image' },
  '6.12': { suite: 'bookworm', metapackage: 'linux-image-6.12' },
};
const BASE_PACKAGES = `systemd libbpf1 libstdc++6 busybox-static base-files dash bash coreutils util-linux mount
  grep sed gzip findutils`.split(/\s+/);
/** In the order that they load. A kernel that has one built in, or lacks it, does without. */
const MODULES = `virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk crc16
  crc32c_generic mbcache jbd2 ext4`.split(/\s+/);

const INITRD_INIT = `#!/busybox sh
for module in ${MODULES.join(' ')}; do [ -f /$module.ko ] && /busybox insmod /$module.ko; done
/busybox mkdir -p /dev /root
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /root
/busybox mount -t ext4 /dev/vdb /root/work
/busybox mount --move /dev /root/dev
exec /busybox switch_root /root /bin/sh /work/init
`;

const ROOT_FILES = {
  'etc/passwd': 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n',
  'etc/group': 'root:x:0:\nadm:x:4:\nsystemd-journal:x:101:\nnogroup:x:65534:\n',
  'etc/machine-id': '0123456789abcdef0123456789abcdef\n',
  'etc/hostname': 'guest\n',
  'etc/hosts': '127.0.0.1 localhost guest\n',
  'etc/systemd/system/guest.service':
    '[Unit]\nWants=multi-user.target\nAfter=multi-user.target\n[Service]\nExecStart=/bin/sh /work/start\n',
};

export function run(command, args, options) {
  return execFileSync(command, args, { stdio: 'pipe', maxBuffer: 1 << 28, ...options });
}

export function writeFiles(root, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
}

export function makeDisk(folder, image, size) {
  run('mke2fs', ['-q', '-t', 'ext4', '-d', folder, image, size]);
}

/** The folder that `build` filled, made once for each recipe. */
function cached(name, recipe, build) {
  const folder = join(
    CACHE,
    `${name}-${createHash('sha256').update(JSON.stringify(recipe)).digest('hex').slice(0, 8)}`,
  );
  if (existsSync(folder)) return folder;
  mkdirSync(CACHE, { recursive: true });
  const building = mkdtempSync(join(CACHE, 'building-'));
  try {
    mkdirSync(join(building, 'result'));
    build(join(building, 'result'), join(building, 'root'));
    if (!existsSync(folder)) renameSync(join(building, 'result'), folder);
  } finally {
    rmSync(building, { recursive: true, force: true });
  }
  return folder;
}

function extractDebian(suite, arch, packages, root) {
  const options = ['--variant=extract', `--arch=${DEBIAN_ARCH[arch]}`, `--include=${packages}`, '--skip=check/qemu'];
  run('mmdebstrap', [...options, suite, root]);
}

/** A folder with `vmlinuz` and `initrd`. */
export function kernelImage(arch, kernel) {
  const { suite, metapackage } = KERNELS[kernel];
  return cached(`kernel-${kernel}-${arch}`, INITRD_INIT, (result, root) => {
    extractDebian(suite, arch, [`${metapackage}-${DEBIAN_ARCH[arch]}`, 'busybox-static'], root);
    const vmlinuz = readdirSync(join(root, 'boot')).find((name) => name.startsWith('vmlinuz'));
    copyFileSync(join(root, 'boot', vmlinuz), join(result, 'vmlinuz'));
    const initrd = join(root, 'initrd');
    mkdirSync(initrd);
    for (const path of run('find', [root, '-name', '*.ko', '-o', '-name', '*.ko.xz']).toString().split('\n')) {
      const name = basename(path).replace(/\.ko(\.xz)?$/, '');
      if (!MODULES.includes(name)) continue;
      writeFileSync(join(initrd, `${name}.ko`), path.endsWith('.xz') ? run('xz', ['-dc', path]) : readFileSync(path));
    }
    copyFileSync(join(root, 'bin/busybox'), join(initrd, 'busybox'));
    writeFileSync(join(initrd, 'init'), INITRD_INIT, { mode: 0o755 });
    const input = readdirSync(initrd).join('\n');
    writeFileSync(join(result, 'initrd'), run('cpio', ['-o', '-H', 'newc'], { cwd: initrd, input }));
  });
}

/** This Node when it fits the guest and is one file, else the same version from Node's own npm package. */
function nodeBinary(arch, folder) {
  if (arch === process.arch && !process.config.variables.node_shared) return process.execPath;
  mkdirSync(folder);
  const tarball = run('npm', ['pack', '--silent', `node-linux-${arch}@${process.versions.node}`], { cwd: folder });
  run('tar', ['xf', tarball.toString().trim()], { cwd: folder });
  return join(folder, 'package/bin/node');
}

/** A root disk as Debian's own tools would leave it, with systemd and dpkg, and with neither Node nor libbpf. */
export function bareImage(suite) {
  const { 'etc/passwd': _users, 'etc/group': _groups, ...files } = ROOT_FILES;
  const folder = cached(`bare-${suite}`, files, (result, root) => {
    run('mmdebstrap', ['--variant=essential', '--include=systemd,busybox-static', suite, root]);
    writeFiles(root, files);
    mkdirSync(join(root, 'work'));
    makeDisk(root, join(result, 'root.ext4'), '2G');
  });
  return join(folder, 'root.ext4');
}

/** A folder with glibc and BusyBox, to stand for a container's base image. */
export function baseFolder() {
  return cached('base', [], (result) => extractDebian('bookworm', process.arch, ['libc6', 'busybox-static'], result));
}

/** A Debian 12 root disk with systemd, libbpf and Node, and no compiler. */
export function rootImage(arch, extraPackages) {
  const packages = [...BASE_PACKAGES, ...extraPackages];
  const folder = cached(`root-${arch}`, [packages, ROOT_FILES, process.version], (result, root) => {
    extractDebian('bookworm', arch, packages, root);
    writeFiles(root, ROOT_FILES);
    for (const name of ['work', 'opt/node/bin', 'usr/local/bin']) mkdirSync(join(root, name), { recursive: true });
    // Off the default PATH, as a version manager would leave it, so that the unit must name it.
    copyFileSync(nodeBinary(arch, `${root}-node`), join(root, 'opt/node/bin/node'));
    for (const applet of ['awk', 'ip', 'wget', 'ps', 'pidof', 'kill']) {
      symlinkSync('/bin/busybox', join(root, 'usr/local/bin', applet));
    }
    makeDisk(root, join(result, 'root.ext4'), '2G');
  });
  return join(folder, 'root.ext4');
}
