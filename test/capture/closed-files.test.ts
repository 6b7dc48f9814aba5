// Programs whose files do not give up their names in the usual way.
import assert from 'node:assert/strict';
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ISOLATED, scratch } from '../support/cli.js';
import { build, record, startWorkload } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const NOBODY = 'setpriv --reuid 65534 --regid 65534 --clear-groups';

test(
  "a program on its user's own FUSE mount, which refuses root, has names and lines",
  needsKernel('gcc', 'setpriv'),
  async (t) => {
    const folder = scratch();
    chmodSync(folder, 0o755);
    mkdirSync(join(folder, 'mount'));
    const [server, job] = [build('hanging-mount.c', ['-lfuse3'], { folder }), build('once.c', ['-g'], { folder })];
    // The mount is made as fusermount3 makes it, and ends with its namespace.
    const script = `exec 3<>/dev/fuse
    mount -i -t fuse -o ro,nosuid,nodev,fd=3,rootmode=40000,user_id=65534,group_id=65534 job ${folder}/mount
    ${NOBODY} ${server} /dev/fd/3 ${job} ${folder}/flag made &
    exec 3>&-
    cat ${folder}/mount/job >/dev/null && exit 1
    ${NOBODY} ${folder}/mount/job`;
    const { pid } = await startWorkload(t, [...ISOLATED, 'sh', '-c', script]);
    const stacks = await record(['--lines', '--duration', 1, '--pid', pid]);
    stacks.only(/^\[\d+\]job;/).assertShare(/;main \(\S+:\d+\);total \(\S+once\.c:\d+\)/, 80);
  },
);

test('a program that is packed by UPX gets a warning that says so', needsKernel('gcc'), async () => {
  const path = build('once.c', ['-static']);
  const bytes = readFileSync(path);
  // It gets what UPX leaves: no section headers, and that mark in its first page.
  bytes.fill(0, 40, 48).fill(0, 60, 64).write('UPX!', 12);
  writeFileSync(path, bytes);
  const { stderr } = await record(['--', 'timeout', 1, path], { status: 124 });
  assert.match(stderr, /warning: once is packed by UPX/);
});
