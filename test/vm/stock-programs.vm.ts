// Debian's own builds, which have no frame pointers, on the oldest kernel that is supported.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { JDKS } from '../java/jdks.js';
import { Stacks, WORKLOADS } from '../support/recording.js';
import { runInGuest } from './guest.js';

const SCRIPT = `set -e
stackprobe doctor >/work/out/doctor || true
python3.11 shop.py shares >python.log & pids=$!
until grep -qs ready python.log; do sleep 1; done
kill -STOP $!
/usr/lib/jvm/java-17-openjdk-*/bin/java -cp classes demo.Deep 3600 300 >java.log & pids=$pids,$!
until grep -qs ready java.log; do sleep 1; done
kill -STOP $!
redis-server --bind 127.0.0.1 --save '' >redis.log & pids=$pids,$!
mkfifo input; xz -1 -c input >/dev/null & pids=$pids,$!
echo 'general = { aggregation_period = 180; period = 180; cpu_budget_percent = 0; sample_period = 20 }; flame_name = { offcpu = true }' >settings
stackprobe run -c settings --output-dir store --pid $pids 2>log & service=$!
trap 'cat log' EXIT
until grep -qs profiling log; do kill -0 $service; sleep 1; done
kill -CONT $(echo $pids | tr , ' ')
timeout 60 cat /dev/urandom >input &
timeout 60 redis-benchmark -q -l -t set,lrange_100 >/dev/null || true
# They would take the one CPU from the service. A stop waits only a moment for names, so an aggregation comes first.
kill -STOP $(echo $pids | tr , ' ')
until grep -qs oncpu store/logs/stats-*; do kill -0 $service; sleep 5; done
kill $service; wait $service
for kind in oncpu offcpu; do zcat store/flamegraph/$kind/*/*.folded.gz >/work/out/$kind; done`;

const ROOTED = /^(?!.*\[truncated\]).*;(__libc_start_main|start_thread|libc\.so\.6\+0x\w+);/;
const OWN_CODE = { xz: /liblzma/, 'redis-server': /;aeMain;/, java: /demo\.Deep\.main_/, 'python3.11': /;main \(/ };

test('xz, redis, a JVM and Python are whole on Linux 5.10, on and off the CPU', async (t) => {
  const { status, output, outDir } = await runInGuest(SCRIPT, {
    arch: 'x64',
    kernel: '5.10',
    cpus: 1,
    packages: ['python3', 'xz-utils', 'openjdk-17-jre-headless', 'redis-server'],
    files: { 'shop.py': join(WORKLOADS, 'shop.py'), classes: JDKS[0].classes },
  });
  assert.equal(status, 0, output);
  const read = (name) => readFileSync(join(outDir, name), 'utf8');
  assert.match(read('doctor'), /^ok +unwinding .*without bpf_loop/m, read('doctor'));
  for (const kind of ['oncpu', 'offcpu', 'io', 'mem', 'memleak'])
    assert.match(read('doctor'), new RegExp(`^ok +${kind} `, 'm'));
  for (const kind of ['oncpu', 'offcpu']) {
    for (const [program, ownCode] of Object.entries(OWN_CODE)) {
      const stacks = new Stacks(read(kind)).only(new RegExp(`^\\[\\d+\\]${program};`));
      t.diagnostic(`${kind}, ${program}: ${stacks.assertShare(ROOTED, 98).toFixed(1)}% whole`);
      assert.ok(stacks.weight(ownCode) > 0, stacks.text.slice(0, 4000));
    }
  }
});
