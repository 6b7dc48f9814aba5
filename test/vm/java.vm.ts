import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { assertShare, isWholeDeep, JDKS, ofMainThread, parseStacks, weightOf } from '../java/jdks.js';
import { runInGuest } from './guest.js';

const MODES = ['-Xmixed', '-Xint', '-XX:TieredStopAtLevel=1'];
const SCRIPT = `set -e
profile() {
  name=$1 options=$2
  shift 2
  /usr/lib/jvm/java-17-openjdk-*/bin/java -cp classes "$@" >"$name.log" &
  until grep -qs ready "$name.log"; do sleep 1; done
  stackprobe record --pid $! --threads $options -o "/work/out/$name.folded"
  kill $!
}
${MODES.map((mode, index) => `profile ${index} '--duration 15 --frequency 200' ${mode} demo.Deep 600 300`).join('\n')}
profile waits '--duration 5 --type offcpu' demo.Waits
`;

for (const arch of ['x64', 'arm64']) {
  test(`Java stacks are whole on Linux 6.1, ${arch}`, async (t) => {
    const guest = { arch, packages: ['openjdk-17-jre-headless'], files: { classes: JDKS[0].classes } };
    const { status, output, outDir } = await runInGuest(SCRIPT, { ...guest, timeoutMs: 900_000 });
    assert.equal(status, 0, output);
    const stacksOf = (name) => parseStacks(readFileSync(join(outDir, `${name}.folded`), 'utf8'));
    MODES.forEach((mode, index) => {
      t.diagnostic(`${mode}: ${assertShare(ofMainThread(stacksOf(index)), isWholeDeep, 0.98)} whole`);
    });
    const contending = stacksOf('waits').filter(({ text }) => /Thread.run_.*demo.Waits.contend_/.test(text));
    assert.ok(weightOf(contending) > 3e6);
  });
}
