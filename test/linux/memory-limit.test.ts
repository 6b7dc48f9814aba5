import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { bytesBeforeGroupKill } from '../../src/linux/memory-limit.js';
import { REPO, scratch } from '../support/cli.js';

test('only a cgroup that is killed as one limits a helper, by what it cannot reclaim', () => {
  const folder = scratch();
  const files = {
    max: '1000\n',
    current: '900\n',
    stat: 'anon 300\nfile 550\nshmem 50\nfile_mapped 7\n',
    'oom.group': '0\n',
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, `memory.${name}`), text);
  assert.equal(bytesBeforeGroupKill(folder), undefined);
  writeFileSync(join(folder, 'memory.oom.group'), '1\n');
  assert.equal(bytesBeforeGroupKill(folder), 600);
});

test("a helper's allocation fails past its share of what is free", () => {
  const script = `import { limitGrowth } from './src/linux/memory-limit.js';
    limitGrowth(400 << 20);
    const fits = (megabytes) => { try { return !!Buffer.allocUnsafeSlow(megabytes << 20); } catch { return false; } };
    console.log(fits(200), fits(50));`;
  const { stdout } = spawnSync(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script], {
    cwd: REPO,
  });
  assert.equal(String(stdout), 'false true\n');
});
