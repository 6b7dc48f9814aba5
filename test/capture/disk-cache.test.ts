import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  chownSync,
  copyFileSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { DiskCache } from '../../src/symbolize/disk-cache.js';
import { scratch } from '../support/cli.js';
import { assertWhole, build, record } from '../support/recording.js';
import { isRoot, needs, needsKernel } from '../support/requirements.js';

const MB = 1 << 20;
const entriesIn = (folder) => readdirSync(folder).map((name) => join(folder, name));

/** Asks a new cache, as another run would. Gives the value, which is `fresh` if it had to be built. */
async function ask(folder, key, fresh, maxBytes = 8 * MB) {
  const cache = new DiskCache();
  cache.configure(folder, maxBytes);
  const value = await cache.getOrBuild([key], async () => fresh);
  await cache.flush();
  return value;
}

test('a value comes back in a later run, from a file that only its owner may read', async () => {
  const [folder, value] = [join(scratch(), 'made/here'), { words: Uint32Array.of(1, 2, 3), pages: 4 }];
  await ask(folder, 'a', value);
  assert.deepEqual(await ask(folder, 'a', 'built again'), value);
  assert.equal(await ask(folder, 'b', 'another'), 'another');
  for (const path of [folder, ...entriesIn(folder)]) assert.equal(statSync(path).mode & 0o077, 0);
});

test('an entry that is cut short, or has any byte changed, is built again', async () => {
  const folder = scratch();
  await ask(folder, 'a', 'kept');
  const [path] = entriesIn(folder);
  const whole = readFileSync(path);
  for (let at = 0; at < whole.length; at++) {
    for (const damaged of [whole.subarray(0, at), whole.map((byte, index) => (index === at ? byte ^ 1 : byte))]) {
      writeFileSync(path, damaged);
      assert.equal(await ask(folder, 'a', 'fresh'), 'fresh');
    }
  }
  assert.equal(await ask(folder, 'a', 'built again'), 'fresh');
});

test('an entry does not count under another name, behind a link, or as a FIFO', async () => {
  const folder = scratch();
  await ask(folder, 'a', 'of a');
  const [ofA] = entriesIn(folder);
  await ask(folder, 'b', 'of b');
  const elsewhere = join(scratch(), 'entry');
  copyFileSync(ofA, elsewhere);
  renameSync(
    entriesIn(folder).find((path) => path !== ofA),
    ofA,
  );
  assert.equal(await ask(folder, 'a', 'fresh'), 'fresh');
  for (const replace of [() => symlinkSync(elsewhere, ofA), () => execFileSync('mkfifo', [ofA])]) {
    rmSync(ofA);
    replace();
    assert.equal(await ask(folder, 'a', 'fresh'), 'fresh');
  }
});

test('an entry that another user owns or may write does not count', needs(isRoot, 'chown needs root'), async () => {
  for (const open of [(path) => chownSync(path, 65534, 65534), (path) => chmodSync(path, 0o666)]) {
    const folder = scratch();
    await ask(folder, 'a', 'planted');
    open(entriesIn(folder)[0]);
    assert.equal(await ask(folder, 'a', 'fresh'), 'fresh');
  }
});

test('the cap holds, what was used last stays, and other files are left alone', async () => {
  const folder = scratch();
  writeFileSync(join(folder, 'notes'), '');
  utimesSync(join(folder, 'notes'), 0, 0);
  await ask(folder, 'used', 'kept', MB);
  for (let index = 0; index < 30; index++) {
    await ask(folder, index, Buffer.alloc(index === 20 ? MB : 100_000), MB);
    assert.equal(await ask(folder, 'used', 'built again', MB), 'kept');
    assert.ok(entriesIn(folder).reduce((sum, path) => sum + statSync(path).size, 0) <= MB);
  }
  assert.ok(readdirSync(folder).includes('notes') && readdirSync(folder).length > 6);
});

test('without a folder, or with a cap of 0, every value is built', async () => {
  const folder = scratch();
  for (const fresh of ['first', 'second']) {
    assert.equal(await ask('/dev/null/cache', 'a', fresh), fresh);
    assert.equal(await ask(folder, 'a', fresh, 0), fresh);
  }
  assert.deepEqual(readdirSync(folder), []);
});

test(
  'a second recording builds nothing, until the program changes or the cache is damaged',
  needsKernel('gcc'),
  async (t) => {
    const [folder, program] = [scratch(), build('recursion.c', ['-static'])];
    const run = async (leaf) => {
      const stacks = await record(['--', program, 3, 300], { config: `general = { cache_dir = "${folder}" }` });
      stacks.assertShare(new RegExp(`;main;descend;descend;descend;${leaf}`), 90);
      assertWhole(t, stacks, 90);
      return stacks.stderr.match(/debug: (table|symbols) in /g)?.length ?? 0;
    };
    assert.deepEqual([await run('bottom'), await run('bottom')], [2, 0]);
    for (const path of entriesIn(folder)) writeFileSync(path, readFileSync(path).fill(0, 100, 200));
    assert.equal(await run('bottom'), 2);

    // The build id, the size and the time of modification all stay.
    const reference = join(scratch(), 'times');
    execFileSync('touch', ['-r', program, reference]);
    writeFileSync(program, readFileSync(program, 'latin1').replaceAll('\0bottom\0', '\0cellar\0'), 'latin1');
    execFileSync('touch', ['-r', reference, program]);
    assert.equal(await run('cellar'), 2);
  },
);
