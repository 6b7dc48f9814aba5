import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { JDKS } from '../java/jdks.js';
import { REPO, scratch } from '../support/cli.js';
import { build, WORKLOADS } from '../support/recording.js';
import { runInGuest } from './guest.js';

const BUILD_ID = 'abcdef0123456789';

/** Each program is called for the one source of names that it leaves. */
function buildPrograms() {
  const [folder, debug] = [scratch(), scratch()];
  const run = (command, ...args) => execFileSync(command, args, { cwd: folder });
  const spinner = (name, ...flags) =>
    build('recursion.c', [`-DLEAF=${name.replaceAll('-', '_')}`, ...flags], { name, folder });
  const stripped = (name, ...flags) => {
    run('objcopy', '--only-keep-debug', spinner(name, ...flags), `${name}.debug`);
    run('strip', name);
  };
  spinner('by-symtab');
  spinner('by-deleted');
  stripped('by-build-id', `-Wl,--build-id=0x${BUILD_ID}`);
  mkdirSync(join(debug, '.build-id/ab'), { recursive: true });
  renameSync(join(folder, 'by-build-id.debug'), join(debug, `.build-id/ab/${BUILD_ID.slice(2)}.debug`));
  stripped('by-debuglink', '-Wl,--build-id=none');
  run('objcopy', '--add-gnu-debuglink=by-debuglink.debug', 'by-debuglink');
  stripped('by-mini-debug');
  run('xz', 'by-mini-debug.debug');
  run('objcopy', '--add-section', '.gnu_debugdata=by-mini-debug.debug.xz', 'by-mini-debug');
  build('generated-code.c', [], { name: 'by-perf-map', folder });
  build('gopher.go', ['-ldflags=-s -w'], { name: 'by-gopclntab', folder });
  build('leaks.c', [], { folder });
  cpSync(join(WORKLOADS, 'shop.py'), join(folder, 'shop.py'));
  cpSync(JDKS[0].classes, join(folder, 'classes'), { recursive: true });
  return { programs: folder, debug, 'svg-names.cjs': join(REPO, 'test/vm/svg-names.cjs') };
}

const NAMES = {
  oncpu: [
    ...['by_symtab', 'by_deleted', 'by_build_id', 'by_debuglink', 'by_mini_debug', '__libc_start_main'],
    ...['main.(*cart).total', 'made_at_run_time_[j]', 'demo.Deep.work_[j]', 'Cart.total (nobody/shop.py)_[p]'],
  ],
  offcpu: ['__schedule_[k]', 'demo.Deep.work_[j]', 'Cart.total (nobody/shop.py)_[p]'],
};
const KINDS = {
  io: ['io_schedule_[k]'],
  mem: ['leaks_small'],
  memleak: ['leaks_small', 'leaks_every_way'],
};

for (const kernel of ['6.1', '5.10'])
  for (const [part, expected] of Object.entries({ names: NAMES, kinds: KINDS }))
    test(`under the shipped unit on Linux ${kernel}, the SVGs have all ${part}`, async () => {
      const script = `part=${part} kinds='${Object.keys(expected).join(' ')}'\n${readFileSync(new URL('unit.sh', import.meta.url))}`;
      const { status, output, outDir } = await runInGuest(script, {
        kernel,
        systemd: true,
        cpus: 1,
        timeoutMs: 3_600_000,
        packages: ['python3', 'openjdk-17-jre-headless'],
        files: buildPrograms(),
      });
      assert.equal(status, 0, output);
      const read = (name) => readFileSync(join(outDir, name), 'utf8');
      for (const [kind, names] of Object.entries(expected)) {
        const shown = read(kind).split('\n');
        assert.deepEqual(
          names.filter((name) => !shown.includes(name)),
          [],
          `missing from ${kind}`,
        );
      }
      const limits = kernel === '5.10' ? ['cannot look at blocked threads'] : [];
      assert.deepEqual(read('warnings').match(/(is blocked|cannot)[\w ]*\w/g) ?? [], limits);
      if (part !== 'kinds') return;
      assert.match(read('doctor'), /^ok +unit /m);
      assert.match(read('strict-doctor'), /^limit +unit +the system call openat2 is blocked/m);
    });
