// Runs the commands of docs/guide.md as they are printed, and expects the functions that the guide shows.
import assert from 'node:assert/strict';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ISOLATED, REPO, STACKPROBE, scratch, start } from '../support/cli.js';
import { build, WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const KERNEL = needsKernel('gcc', 'g++', 'python3');
const blocks = [...readFileSync(join(REPO, 'docs/guide.md'), 'utf8').matchAll(/```console\n([^`]*)```/g)];
/** For the one block that reads the store. Its two times are all that is changed. */
const AFTER_A_BURST = `stackprobe run & service=$!
  sleep 3; from=$(date +%T); timeout 6 ./search 2; until=$(date +%T)
  kill $service; wait $service`;
const EXPECTED = [
  [0, /rebuild_index \(\S*search\.cpp:16\)/],
  [0, ...['running', 'sleep', 'network', 'lock'].map((state) => new RegExp(`\\[${state}\\]`))],
  [124, /;post_entry;\[woken by\];.*;audit_books \d+$/m, /;post_entry;\[woken by\];.*;post_entry \d+$/m],
  [0, /refill_cache \(\S*sessions\.c:12\)/, /remember_session \(\S*sessions\.c:15\)/],
  [3, /regression: deduplicate /],
];

test('each block of the guide has its expectation', () => assert.equal(blocks.length, EXPECTED.length));

for (const [index, [status, ...patterns]] of EXPECTED.entries()) {
  const block = blocks[index][1];
  const commands = [...block.matchAll(/^\$ (.*)/gm)].map(([, command]) => command).join('\n');
  test(commands.split('\n').at(-1), KERNEL, async (t) => {
    const folder = scratch();
    for (const source of ['incidents/search.cpp', 'incidents/sessions.c', 'bank.c', 'handler.c'])
      build(source, ['-g'], { folder });
    copyFileSync(join(WORKLOADS, 'pipeline.py'), join(folder, 'pipeline.py'));
    for (const [name, command] of Object.entries({ stackprobe: STACKPROBE.join(' '), sudo: '' }))
      writeFileSync(join(folder, name), `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 });
    const timed = commands.replace(/--(from|until) [\d:]+/g, '--$1 $$$1');
    const script = `mount -t tmpfs none /var/log || exit; PATH=$PWD:$PATH\n${timed === commands ? '' : AFTER_A_BURST}\n${timed}`;
    const result = await start([...ISOLATED, 'sh', '-c', script], { cwd: folder }).done;
    const output = result.stdout + result.stderr;
    t.diagnostic(output);
    assert.equal(result.status, status, output);
    for (const pattern of patterns) for (const text of [block, output]) assert.match(text, pattern);
  });
}
