import assert from 'node:assert/strict';
import { test } from 'node:test';
import { REPO, start } from '../support/cli.js';
import { needsKernel } from '../support/requirements.js';

test('every thread drops its privileges, also on a Node that refuses to change its user', needsKernel(), async () => {
  const script = `import { readdirSync, readFileSync } from 'node:fs';
    import { dropPrivileges } from './src/linux/privileges.ts';
    process.setgroups([1]);
    process.setgroups = process.setgid = process.setuid = () => { throw new Error('disabled'); };
    dropPrivileges();
    for (const id of readdirSync('/proc/self/task')) console.log(readFileSync(\`/proc/self/task/\${id}/status\`, 'utf8'));`;
  const command = [process.execPath, '--import', 'tsx', '--input-type=module', '-e', script];
  const { status, stdout, stderr } = await start(command, { cwd: REPO }).done;
  assert.equal(status, 0, stderr);
  const lines = stdout.match(/^(Uid|Gid|Groups|CapPrm):.*/gm).map((line) => line.trim().split(/\s+/).join(' '));
  assert.ok(lines.length > 4);
  assert.deepEqual(
    [...new Set(lines)],
    [`Uid:${' 2147439440'.repeat(4)}`, `Gid:${' 2147439440'.repeat(4)}`, 'Groups:', `CapPrm: ${'0'.repeat(16)}`],
  );
});
