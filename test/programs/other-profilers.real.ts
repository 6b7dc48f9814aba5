// Fresh output of other profilers, each of a program whose heaviest function is known.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratch, stackprobe, start } from '../support/cli.js';
import { build, WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const spinner = () => build('recursion.c', ['-DLEAF=burn', '-fno-omit-frame-pointer']);
const perf = (record, script) => () =>
  `perf record -q -N -e cpu-clock -F 500 ${record} -- timeout 1 ${spinner()} 3 1e9; perf script ${script} >out`;
const pySpy = (format) => () =>
  `/usr/bin/python3 ${WORKLOADS}/shop.py shares >log & sleep 1; py-spy record -d 2 -f ${format} -o out --pid $!; kill $!`;
const GO = `package main
import ("os"; "runtime/pprof")
//go:noinline
func burn() (sum int) { for i := 0; i < 1e9; i++ { sum ^= sum*31 + i }; return }
func main() { out, _ := os.Create("out"); pprof.StartCPUProfile(out); burn(); pprof.StopCPUProfile() }`;

for (const [title, program, script] of [
  ['perf with call graphs', 'perf', perf('-g', '')],
  ['perf with DWARF and a header', 'perf', perf('--call-graph dwarf', '--header -F +pid')],
  ['perf without call graphs', 'perf', perf('', '')],
  [
    'bpftrace',
    'bpftrace',
    () =>
      `bpftrace -e 'profile:hz:499 /pid == cpid/ { @[comm, ustack, kstack] = count() } interval:s:1 { print(@); clear(@); exit() }' -c '${spinner()} 3 1e9' >out`,
  ],
  ['Go', 'go', () => 'go run main.go'],
  ["py-spy's speedscope JSON", 'py-spy', pySpy('speedscope')],
  ["py-spy's folded text", 'py-spy', pySpy('raw')],
  [
    'node --cpu-prof',
    'node',
    () =>
      `node --cpu-prof --cpu-prof-name=out -e '(function burn() { for (let i = 0, s = 0; i < 1e9; i++) s ^= i })()'`,
  ],
]) {
  test(title, needsKernel(program, 'gcc'), async (t) => {
    const cwd = scratch();
    writeFileSync(join(cwd, 'main.go'), GO);
    const made = await start(['sh', '-c', script()], { cwd }).done;
    const { stdout, stderr, status } = await stackprobe(['top', '--json', 'out'], { cwd });
    assert.equal(status, 0, stderr + made.stderr);
    const { total, functions } = JSON.parse(stdout);
    t.diagnostic(`${functions[0].name}: ${functions[0].self} of ${total} ${stderr}`);
    assert.ok(
      /\bburn\b/.test(functions[0].name) && functions[0].self > 0.7 * total,
      stdout.slice(0, 900) + made.stderr,
    );
  });
}
