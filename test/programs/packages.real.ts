import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { appendFileSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratch, start } from '../support/cli.js';
import { builtPackage } from '../support/packages.js';
import { build, Stacks } from '../support/recording.js';
import { needsKernel, needsPrograms } from '../support/requirements.js';
import { baseFolder, run } from '../vm/images.js';

test('lintian finds no error that the package does not explain', needsPrograms('lintian'), () => {
  const { stdout, status } = spawnSync('lintian', ['--fail-on', 'error', builtPackage('.deb')], { encoding: 'utf8' });
  assert.equal(status, 0, stdout);
});

test('the .rpm installs, upgrades and erases in a root that has only glibc and a shell', needsKernel('rpm'), () => {
  const root = scratch();
  run('cp', ['-a', `${baseFolder()}/.`, root]);
  for (const applet of ['sh', 'mkdir', 'cp', 'rm', 'dirname', 'readlink'])
    run('ln', ['-s', 'busybox', join(root, 'bin', applet)]);
  const rpm = (...args) => run('rpm', ['--root', root, '--nodeps', ...args]);
  const settings = join(root, 'etc/stackprobe/stackprobe.conf');
  rpm('-i', builtPackage('.rpm'));
  appendFileSync(settings, '# mine\n');
  rpm('-U', '--replacepkgs', builtPackage('.rpm'));
  assert.match(readFileSync(settings, 'utf8'), /aggregation_period.*# mine\n$/s);
  const inside = `mkdir ${root}/proc && mount -t proc proc ${root}/proc && chroot ${root} /usr/bin/stackprobe config`;
  assert.equal(JSON.parse(run('unshare', ['--mount', 'sh', '-c', inside])).general.period, 180);
  rpm('-e', 'stackprobe');
  assert.deepEqual([join(root, 'usr/lib/stackprobe'), settings].map(existsSync), [false, true]);
});

test('the tarball records from anywhere, with only its own libraries', needsKernel('gcc', 'bash'), async () => {
  const folder = scratch();
  run('tar', ['xf', builtPackage('.tar.gz'), '-C', folder]);
  const root = join(folder, 'stackprobe');
  const script = `cat /proc/$PPID/maps >${folder}/maps; timeout 1 ${build('recursion.c', ['-g'])} 3 1e9; :`;
  const { stdout, stderr } = await start([
    join(root, 'bin/stackprobe'),
    'record',
    '--lines',
    '-o',
    '-',
    '--',
    'sh',
    '-c',
    script,
  ]).done;
  new Stacks(stdout).assertShare(/;_start;.*;main \(workloads\/recursion\.c:\d+\);/, 80);
  assert.doesNotMatch(stderr, /warning/);
  const foreign = readFileSync(join(folder, 'maps'), 'utf8').match(/ \/(usr\/)?lib\S*\.so\S*/g);
  assert.deepEqual(
    foreign.filter((path) => !/\/(ld-linux|lib(c|m|dl|rt|pthread)\.so)/.test(path)),
    [],
  );

  assert.deepEqual(readdirSync(join(root, 'node_modules/axios')), ['LICENSE', 'package.json']);

  const complete = (...words) => {
    const call = `. ${root}/share/stackprobe.bash; COMP_WORDS=(stackprobe "$@") COMP_CWORD=$#
      _stackprobe stackprobe "\${COMP_WORDS[-1]}" "\${COMP_WORDS[-2]}"; echo "\${COMPREPLY[@]}"`;
    return execFileSync('bash', ['-c', call, 'bash', ...words], { encoding: 'utf8' }).trim();
  };
  assert.deepEqual(
    [complete('st'), complete('record', '--tr'), complete('top', '--type', 'me')],
    ['status', '--tree', 'mem memleak'],
  );
});
