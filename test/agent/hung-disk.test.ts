import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { start, until } from '../support/cli.js';
import { needs, needsKernel } from '../support/requirements.js';
import { startService } from './running-service.js';

const FUSE = { ...needsKernel('gcc', 'unshare', 'nsenter'), ...needs(existsSync('/dev/fuse'), 'needs /dev/fuse') };

/**
 * Covers a folder, for one process, with a FUSE mount whose server never answers, so that every call on it waits.
 * The function returned takes the mount away, and the waiting calls then fail.
 */
async function hang(t, pid, folder) {
  const script = `set -e; exec 3<>/dev/fuse
    mount -i -n -c -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung "$0" >&2
    echo mounted; read line; umount -i -n -c -l "$0"`;
  const { child, output, done } = start(['nsenter', '-m', '-p', '-t', String(pid), 'sh', '-c', script, folder]);
  t.after(() => child.kill('SIGKILL'));
  await until('the mount', () => output.stdout || output.stderr);
  assert.deepEqual(output, { stdout: 'mounted\n', stderr: '' });
  return async () => {
    child.stdin.end('\n');
    assert.equal((await done).status, 0);
  };
}

for (const [what, folder, period] of [
  ['the store', 'flamegraph/oncpu', 600],
  ['the SVGs', 'stacktrace', 1],
]) {
  test(`a disk that hangs under ${what} does not stall capture, and the store loses nothing`, FUSE, async (t) => {
    const service = await startService(t, `general = { aggregation_period = 1; period = ${period} }`);
    await service.aggregations(2);
    const release = await hang(t, service.pid, join(service.folder, folder));
    await service.aggregations(2);
    const storedMeanwhile = service.storeTotal();
    await service.aggregations(2);
    assert.equal(service.storeTotal(), storedMeanwhile);

    await release();
    await service.aggregations(2);
    assert.equal((await service.stop()).status, 0);
    assert.equal(service.storeTotal(), service.measuredTotal());
  });
}
