import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratch } from '../support/cli.js';
import { build, Stacks, WORKLOADS } from '../support/recording.js';
import { runInGuest } from './guest.js';

const SCRIPT = `set -e
watch() {
  name=$1; kinds=$2; shift 2
  "$@" >log &
  until grep -qs ready log; do kill -0 $!; sleep 1; done
  for kind in $kinds; do stackprobe record --type $kind --pid $! --duration 8 -o /work/out/$name-$kind.folded; done
  kill $!; rm log
}
watch go 'alloc memleak tasks' ./managed 400
watch unprofiled alloc ./unprofiled
watch java 'alloc memleak' /usr/lib/jvm/java-17-openjdk-*/bin/java -cp classes Keeps
watch python tasks python3 awaits.py 400
`;
/** For each recording, this stack has at least this percentage of the weight. */
const EXPECTED = {
  'go-alloc': [/;main\.main;main\.churn;/, 80],
  'go-memleak': [/;main\.keep;/, 80],
  'go-tasks': [/;main\.forgotten;.*;\[chan receive\]$/, 50],
  'unprofiled-alloc': [/;main\.main;main\.churn;/, 80],
  'java-alloc': [/;Keeps\.main_\[j\];(.*;)?\[new byte\[\]\]$/, 80],
  'java-memleak': [/;\[JVM heap after collection\]$/, 80],
  'python-tasks': [/;forgotten .*;Event\.wait .*;\[await future\]$/, 30],
};

test('alloc, tasks and managed heaps are read on Linux 5.10', async () => {
  const classes = scratch();
  execFileSync('javac', ['-d', classes, join(WORKLOADS, 'Keeps.java')]);
  const programs = { managed: build('managed.go'), unprofiled: build('unprofiled.go') };
  const files = { classes, ...programs, 'awaits.py': join(WORKLOADS, 'awaits.py') };
  const guest = { kernel: '5.10', packages: ['openjdk-17-jre-headless', 'python3'], files };
  const { status, output, outDir } = await runInGuest(SCRIPT, guest);
  assert.equal(status, 0, output);
  for (const [name, [pattern, percent]] of Object.entries(EXPECTED))
    new Stacks(readFileSync(join(outDir, `${name}.folded`), 'utf8')).assertShare(pattern, percent);
});
