// Debian's stripped Node, Ruby and PHP, and the newer Node that the guest has, on the oldest kernel and on arm64.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Stacks, WORKLOADS } from '../support/recording.js';
import { runInGuest } from './guest.js';

const PROGRAMS = {
  node: ['node shop.cjs', 'js'],
  libnode: ['/usr/bin/node shop.cjs', 'js'],
  ruby: ['ruby3.1 shop.rb', 'rb'],
  php: ['php8.2 shop.php', 'php'],
};

const SCRIPT = `set -e
begin() {
  name=$1; shift
  "$@" shares >$name.log & echo $! >/work/out/$name.pid
  until grep -qs ready $name.log; do kill -0 $!; sleep 1; done
  kill -STOP $!
}
${Object.entries(PROGRAMS)
  .map(([name, [command]]) => `begin ${name} ${command}`)
  .join('\n')}
pids=$(cat /work/out/*.pid)
echo 'general = { aggregation_period = 600; cpu_budget_percent = 0; sample_period = 20 }' >settings
stackprobe run -c settings --output-dir store --pid $(echo $pids | tr ' ' ,) 2>log & service=$!
trap 'cat log' EXIT
until grep -qs profiling log; do kill -0 $service; sleep 1; done
for pid in $pids; do kill -CONT $pid; sleep 20; kill -STOP $pid; done
# A reader takes as long to start here, and a stop waits only seconds for names.
sleep 30
kill $service; wait $service
zcat store/flamegraph/oncpu/*/*.folded.gz >/work/out/oncpu`;

for (const guest of [
  { arch: 'x64', kernel: '5.10' },
  { arch: 'arm64', kernel: '6.1' },
]) {
  test(`Node, Ruby and PHP are whole on Linux ${guest.kernel}, ${guest.arch}`, async (t) => {
    const { status, output, outDir } = await runInGuest(SCRIPT, {
      ...guest,
      cpus: 1,
      packages: ['nodejs', 'ruby3.1', 'php8.2-cli'],
      files: Object.fromEntries(['shop.cjs', 'shop.rb', 'shop.php'].map((name) => [name, join(WORKLOADS, name)])),
    });
    assert.equal(status, 0, output);
    const read = (name) => readFileSync(join(outDir, name), 'utf8');
    for (const [name, [, suffix]] of Object.entries(PROGRAMS)) {
      await t.test(name, (part) => {
        const main = new RegExp(`^\\[${Number(read(`${name}.pid`))}\\](?!.*;(start_thread|libc[^;]*;libc[^;]*);)`);
        const whole = new RegExp(`^(?!.*\\[truncated\\]).*;__libc_start_main;.*;main \\([^;]*_\\[${suffix}\\]`);
        const stacks = new Stacks(read('oncpu')).only(main);
        part.diagnostic(`${stacks.assertShare(whole, 98).toFixed(1)}% whole`);
        stacks.assertShare(/shares .*total .*sixty .*burn /, 45);
      });
    }
  });
}
