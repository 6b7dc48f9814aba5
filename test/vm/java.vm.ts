import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { JDKS, MAIN_THREAD, WHOLE_DEEP } from '../java/jdks.js';
import { Stacks } from '../support/recording.js';
import { runInGuest } from './guest.js';

const MODES = ['-Xmixed', '-Xint', '-XX:TieredStopAtLevel=1'];
// Starting stackprobe is the slow part under emulation, so one recording covers all modes.
const SCRIPT = `set -e
launch() {
  /usr/lib/jvm/java-17-openjdk-*/bin/java -cp classes "$@" >"log$1" &
  until grep -qs ready "log$1"; do kill -0 $! || { cat "log$1"; exit 1; }; sleep 1; done
}
launch demo.Waits
stackprobe record --pid $! --type offcpu --duration 5 -o /work/out/waits.folded
kill $!
for mode in ${MODES.join(' ')}; do
  launch $mode demo.Deep 3600 300
  kill -STOP $!
  pids="$pids $!"
done
echo $pids >/work/out/pids
stackprobe record $(printf -- '--pid %s ' $pids) --threads --duration 40 --frequency 100 -o /work/out/deep.folded 2>log &
until grep -qs recording log; do kill -0 $! || { cat log; exit 1; }; sleep 1; done
kill -CONT $pids
wait $!
`;

for (const arch of ['x64', 'arm64']) {
  test(`Java stacks are whole on Linux 6.1, ${arch}`, async (t) => {
    const guest = { arch, packages: ['openjdk-17-jre-headless'], files: { classes: JDKS[0].classes } };
    const { status, output, outDir } = await runInGuest(SCRIPT, guest);
    assert.equal(status, 0, output);
    const stacksOf = (name) => new Stacks(readFileSync(join(outDir, `${name}.folded`), 'utf8'));
    const pids = readFileSync(join(outDir, 'pids'), 'utf8').trim().split(' ');
    MODES.forEach((mode, index) => {
      const stacks = stacksOf('deep').only(new RegExp(`^\\[${pids[index]}\\]`));
      t.diagnostic(`${mode}: ${stacks.only(MAIN_THREAD).assertShare(WHOLE_DEEP, 98)}% whole`);
    });
    assert.ok(stacksOf('waits').weight(/Thread.run_.*demo.Waits.contend_/) > 3e6);
  });
}
