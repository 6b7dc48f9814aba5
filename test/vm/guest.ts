import { cpSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { REPO, scratch, start } from '../support/cli.js';
import { bareImage, kernelImage, makeDisk, rootImage, run, writeFiles } from './images.js';

const MACHINES = {
  x64: { qemu: ['qemu-system-x86_64', '-cpu', 'max'], serial: 'ttyS0' },
  // With SVE on, Node now and then runs stale generated code under QEMU 7.2, and crashes.
  arm64: {
    qemu: ['qemu-system-aarch64', '-machine', 'virt', '-cpu', 'max,sve=off,sme=off,pauth-impdef=on'],
    serial: 'ttyAMA0',
  },
};

const PLAIN_INIT = `mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t tracefs trace /sys/kernel/tracing
/bin/busybox ip link set lo up
sh /work/start
`;

const MAIN = `export PATH=/work/npm/bin:/opt/node/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
# So that a guest that hangs still leaves its output on the disk.
while sleep 5; do sync /work/out/output; done &
cd /work/files
sh /work/script >/work/out/output 2>&1
echo $? >/work/out/status
sync
/bin/busybox poweroff -f
`;

/** Packs a built checkout and installs it as a user would. The guest has no network, so npm runs out here. */
export function installPackage(prefix, arch, folder, checkout = REPO) {
  run('npm', ['pack', '--ignore-scripts', '--pack-destination', folder], { cwd: checkout });
  const { name, version } = JSON.parse(readFileSync(join(checkout, 'package.json'), 'utf8'));
  const options = ['--global', '--prefix', prefix, `--cpu=${arch}`, '--ignore-scripts', '--prefer-offline'];
  run('npm', ['install', ...options, join(folder, `${name}-${version}.tgz`)], { cwd: folder });
}

/**
 * Boots Debian 12 in QEMU, with `stackprobe` and `node` on the PATH, and runs a shell script there as root.
 *
 * - `files` maps names in the script's working folder to paths out here.
 * - `kernel` is '6.1', '6.12' or '5.10'; `arch` is 'x64' or 'arm64'; `packages` adds Debian packages, unconfigured.
 * - `bare` names a suite, such as 'bullseye', to boot instead, with nothing of ours in it.
 * - On a busy host, `cpus: 1` is much faster: emulated CPUs spin while they wait for one that is not running.
 * - Returns the script's `status`, its `output`, the kernel's `console`, and `outDir`, a copy of /work/out.
 */
export async function runInGuest(
  script,
  {
    arch = process.arch,
    kernel = '6.1',
    cpus = 2,
    systemd = false,
    files = {},
    packages = [],
    bare,
    timeoutMs = 1_800_000,
  } = {},
) {
  const folder = scratch();
  const work = join(folder, 'work');
  writeFiles(work, { script, start: MAIN, init: systemd ? 'exec /lib/systemd/systemd\n' : PLAIN_INIT });
  for (const name of ['out', 'files']) mkdirSync(join(work, name));
  for (const [name, path] of Object.entries(files)) cpSync(path, join(work, 'files', name), { recursive: true });
  if (!bare) installPackage(join(work, 'npm'), arch, folder);
  const disk = join(folder, 'work.ext4');
  makeDisk(work, disk, '1G');

  const boot = kernelImage(arch, kernel);
  const { qemu, serial } = MACHINES[arch];
  const guest = start([
    ...qemu,
    ...['-smp', String(cpus)],
    ...'-accel tcg -m 2048 -nic none -display none -monitor none -serial stdio -no-reboot'.split(' '),
    ...['-kernel', join(boot, 'vmlinuz'), '-initrd', join(boot, 'initrd')],
    ...[
      '-append',
      `console=${serial} quiet panic=-1 tsc=reliable systemd.unit=guest.service systemd.mask=getty.target`,
    ],
    ...['-drive', `file=${bare ? bareImage(bare) : rootImage(arch, packages)},format=raw,if=virtio,snapshot=on`],
    ...['-drive', `file=${disk},format=raw,if=virtio`],
  ]);
  const timer = setTimeout(() => guest.child.kill(), timeoutMs);
  const { stdout, stderr } = await guest.done;
  clearTimeout(timer);

  // The guest powers off without unmounting, so its journal is replayed first. Status 1 means just that.
  await start(['e2fsck', '-p', '-E', 'journal_only', disk]).done;
  run('debugfs', ['-R', `rdump /out ${folder}`, disk]);
  const outDir = join(folder, 'out');
  const read = (name) => (existsSync(join(outDir, name)) ? readFileSync(join(outDir, name), 'utf8') : '');
  if (!read('status')) throw new Error(`the guest did not finish:\n${read('output')}\n${stdout}\n${stderr}`);
  return { status: Number(read('status')), output: read('output'), console: stdout, outDir };
}
