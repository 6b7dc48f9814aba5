import assert from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { systemLibrary } from '../elf/fixtures.js';
import { scratch } from '../support/cli.js';
import { firstReleaseCheckout } from '../support/first-release.js';
import { builtPackage } from '../support/packages.js';
import { build, Stacks } from '../support/recording.js';
import { installPackage, runInGuest } from './guest.js';

function firstRelease() {
  const [released, libraries] = [scratch(), scratch()];
  installPackage(released, process.arch, scratch(), firstReleaseCheckout());
  for (const name of ['libbpf.so.1', 'libelf.so.1', 'libstdc++.so.6', 'libgcc_s.so.1'])
    cpSync(systemLibrary(name), join(libraries, name), { dereference: true });
  return { released, libraries, node: process.execPath };
}

for (const [title, guest, more] of [
  ['installs on Debian 11', { bare: 'bullseye', kernel: '5.10' }, () => ({})],
  ['replaces an npm install of 0.1.0 on Debian 12', { bare: 'bookworm', kernel: '6.1' }, firstRelease],
]) {
  test(`the .deb ${title}, and writes whole, named stacks`, async (t) => {
    // Static, since Debian 11's glibc is older than this one.
    const files = {
      'stackprobe.deb': builtPackage('.deb'),
      recursion: build('recursion.c', ['-g', '-static']),
      ...more(),
    };
    const script = readFileSync(new URL('deb.sh', import.meta.url), 'utf8');
    const { status, output, outDir } = await runInGuest(script, {
      ...guest,
      systemd: true,
      cpus: 1,
      files,
      timeoutMs: 2_400_000,
    });
    assert.equal(status, 0, output);
    const read = (name) => readFileSync(join(outDir, name), 'utf8');
    t.diagnostic(output.match(/^(service|oncpu|cost|store|pyroscope) .*/gm).join('\n'));
    new Stacks(read('stored.folded')).assertShare(/^\[\d+\]recursion;_start;__libc_start_main\w*;/, 90);
    assert.match(read('latest.svg'), />main</);
    assert.match(read('all.folded'), /;main \(workloads\/recursion\.c:\d+\);/);
  });
}
