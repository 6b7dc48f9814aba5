// Fresh output of other profilers, each of a program whose heaviest function is known.
import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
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

/** Runs a command that writes the file `out`, which must be read without a warning about its samples. */
async function totalsOf(cwd, command) {
  execSync(command, { cwd, stdio: 'pipe' });
  const { stdout, stderr, status } = await stackprobe(['top', '--json', 'out'], { cwd });
  assert.equal(status, 0, stderr);
  assert.doesNotMatch(stderr.replace(/.*Attach.*/, ''), /warning/, command);
  const { total, functions } = JSON.parse(stdout);
  return [Math.round(total), Math.round(functions.find(({ name }) => name === 'burn')?.self ?? 0)];
}

test("perf's own totals hold under its usual options", needsKernel('perf', 'gcc'), async () => {
  const cwd = scratch();
  const program = build('recursion.c', ['-DLEAF=burn', '-g', '-fno-omit-frame-pointer'], { name: 'Worker 2' });
  const fields = ['+pid', '+misc', '+addr', '+srcline', '-time', 'comm,ip,sym', 'comm,tid,ip,sym,dso', 'ip,sym'];
  for (const graphs of ['', '-g']) {
    execSync(`perf record -q -N -e cpu-clock -c 5000000 -d ${graphs} -- timeout 1 '${program}' 3 1e9 || true`, { cwd });
    const leaves = String(execSync('perf script -G -F ip,sym', { cwd })).trimEnd().split('\n');
    const expected = [leaves.length, leaves.filter((line) => line.endsWith(' burn')).length];
    for (const options of ['', '--header', '--ns', '--show-task-events', ...fields.map((field) => `-F ${field}`)])
      assert.deepEqual(await totalsOf(cwd, `perf script ${options} >out`), expected, `${graphs} ${options}`);
  }
});

test("bpftrace's own totals hold under its usual keys", needsKernel('bpftrace', 'gcc'), async () => {
  const cwd = scratch();
  for (const keys of ['ustack', 'kstack, ustack, comm', 'pid, ustack(perf), kstack(perf)', 'ustack(3)']) {
    const script = `profile:hz:199 /pid == cpid/ { @[${keys}] = count() } interval:s:1 { print(@); clear(@); exit() }`;
    const [total, inBurn] = await totalsOf(cwd, `bpftrace -e '${script}' -c '${spinner()} 3 1e9' >out`);
    assert.equal(total, Number(execSync(`awk '/]: [0-9]+$/ { sum += $NF } END { print sum }' out`, { cwd })), keys);
    assert.ok(inBurn > 0.7 * total, keys);
  }
});
