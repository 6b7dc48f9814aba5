// Every probe on other kernels and on the other architecture, with the guest's own stock programs.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratch } from '../support/cli.js';
import { assertNear, build, Stacks, WORKLOADS } from '../support/recording.js';
import { runInGuest } from './guest.js';
import { run } from './images.js';

// Starting stackprobe is the slow part under emulation, so one service run covers every kind.
const SCRIPT = `set -e
sleep 1d & sleeper=$!
python3.11 shop.py shares >log & python=$!
mkfifo input; xz -1 -c input >/dev/null & xz=$!
until grep -qs ready log; do sleep 1; done
kill -STOP $python
echo 'general = { aggregation_period = 600; cpu_budget_percent = 0 }; memleak = { max_calls_per_second = 0 };
  flame_name = { offcpu = true; io = true; mem = true; memleak = true }' >settings
stackprobe run -c settings --output-dir store --pid $sleeper,$python,$xz 2>log & service=$!
trap 'cat log' EXIT
until grep -qs profiling log; do kill -0 $service; sleep 1; done
if grep -qs 'still attaching' log; then until grep -qs 'has attached' log; do sleep 1; done; fi
kill -CONT $python
exec 3>input
timeout 12 cat /dev/urandom >&3 || true
kill -STOP $python
kill $service; wait $service
for kind in oncpu offcpu mem memleak; do zcat store/flamegraph/$kind/*/*.folded.gz >/work/out/$kind; done
cat store/flamegraph/offcpu/*/*.json >/work/out/description`;

const WAYS = ['signal-stack', 'preempted', 'yielding', 'longjmp'];
const HARMLESS = `set -e
for way in ${WAYS.join(' ')}; do stackprobe record --type memleak -o /work/out/$way.folded -- ./switching $way; done
stackprobe record --type memleak -o /work/out/tcmalloc.folded -- env LD_PRELOAD=libtcmalloc_minimal.so.4 ./throws
stackprobe record --type memleak -o /work/out/cgo.folded -- ./cgo
stackprobe record --type memleak -o other.folded -- node -e 'console.log("ok")'
stackprobe record --type memleak -o other.folded -- /usr/lib/jvm/java-17-openjdk-*/bin/java -cp . Ok`;

for (const guest of [
  { arch: 'x64', kernel: '6.1' },
  { arch: 'arm64', kernel: '6.1' },
]) {
  test(`memleak harms no program on Linux ${guest.kernel}, ${guest.arch}`, async () => {
    const [prefix, GOARCH] = guest.arch === 'x64' ? ['x86_64-linux-gnu-', 'amd64'] : ['aarch64-linux-gnu-', 'arm64'];
    const folder = scratch();
    writeFileSync(
      join(folder, 'Ok.java'),
      'class Ok { public static void main(String[] words) { System.out.println("ok"); } }',
    );
    run('javac', ['--release', '17', 'Ok.java'], { cwd: folder });
    const env = { ...process.env, GOARCH, CGO_ENABLED: '1', CC: `${prefix}gcc` };
    run('go', ['build', '-o', join(folder, 'cgo'), join(WORKLOADS, 'cgo/main.go')], { env });
    build('switching.c', [], { compiler: `${prefix}gcc`, folder });
    build('throws.cpp', [], { compiler: `${prefix}g++`, folder });
    const files = Object.fromEntries(
      ['switching', 'throws', 'cgo', 'Ok.class'].map((name) => [name, join(folder, name)]),
    );
    const packages = ['libtcmalloc-minimal4', 'openjdk-17-jre-headless'];
    const { status, output, outDir } = await runInGuest(HARMLESS, {
      ...guest,
      cpus: 1,
      files,
      packages,
      timeoutMs: 3e6,
    });
    assert.equal(status, 0, output);
    assert.equal(output.match(/^ok$/gm).length, WAYS.length + 4, output);
    for (const name of [...WAYS, 'tcmalloc', 'cgo']) {
      assertNear(
        new Stacks(readFileSync(join(outDir, `${name}.folded`), 'utf8')).weight(/;leaks;/),
        40 * 2 ** 20,
        0,
        name,
      );
    }
  });
}

for (const guest of [
  { arch: 'x64', kernel: '5.10' },
  { arch: 'x64', kernel: '6.1' },
  { arch: 'x64', kernel: '6.12' },
  { arch: 'arm64', kernel: '6.1' },
]) {
  test(`every kind on Linux ${guest.kernel}, ${guest.arch}`, async (t) => {
    const options = { cpus: 1, packages: ['python3', 'xz-utils'], files: { 'shop.py': join(WORKLOADS, 'shop.py') } };
    const { status, output, outDir } = await runInGuest(SCRIPT, { ...guest, ...options });
    assert.equal(status, 0, output);
    assert.doesNotMatch(output, /error:/);
    const read = (name) => readFileSync(join(outDir, name), 'utf8');
    const [oncpu, offcpu, mem, memleak] = ['oncpu', 'offcpu', 'mem', 'memleak'].map((kind) => new Stacks(read(kind)));
    assert.ok(oncpu.weight(/\]xz;.*liblzma/) > 0 && oncpu.weight(/\]python3.11;.*_\[k\]/) > 0, oncpu.text);
    assert.ok(offcpu.weight(/\]xz;.*;__schedule_\[k\]/) > 0, offcpu.text);
    assert.ok(mem.weight(/\]xz;/) > 1e6, mem.text);
    assert.ok(memleak.weight(/\]xz;.*;[mc]alloc$/) > 1e6, memleak.text);

    const whole = oncpu.only(/\]xz/).assertShare(/;__libc_start_main;/, 99);
    const python = oncpu.only(/\]python/).assertShare(/;__libc_start_main;.*;Cart\.total .*;burn \(/, 95);
    t.diagnostic(`xz ${whole.toFixed(1)}% and Python ${python.toFixed(1)}% whole, of ${oncpu.total} µs`);
    memleak.only(/\]xz/).assertShare(/;__libc_start_main;.*;lzma_/, 95);
    if (guest.kernel === '5.10') return assert.match(output, /a wait shows only once it ends/);

    const blocked = offcpu.weight(/\]sleep;.*;__libc_start_main;.*;clock_nanosleep;.*hrtimer_nanosleep_\[k\]/);
    const { fromMs, untilMs } = JSON.parse(read('description')).profile.span;
    assertNear(blocked, (untilMs - fromMs) * 1000, 5, 'the wait that began before the service');
  });
}
