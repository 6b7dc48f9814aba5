import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Capture } from '../../src/capture/capture.js';
import { isSelection } from '../../src/capture/targets.js';
import { diagnose } from '../../src/cli/doctor-checks.js';
import { SYSCALL } from '../../src/linux/libc.js';
import { REPO, STACKPROBE, scratch, stackprobe, start } from '../support/cli.js';
import { scratchSettings } from '../support/profiles.js';
import { build } from '../support/recording.js';
import { needsKernel, variants } from '../support/requirements.js';

const KERNEL = needsKernel('unshare', 'setpriv', 'gcc');
const without = (call) => [build('without-call.c'), String(SYSCALL[call])];
const hiding = (mount) => ['unshare', '--mount', 'sh', '-c', `${mount} && exec "$@"`, 'sh'];
/** Only the file that tells of it is changed. Not every kernel has its folder, so BTF is put back beside a new one. */
const lockedDown = (modes, kept = scratch()) =>
  hiding(`mount --bind /sys/kernel/btf ${kept} && mount -t tmpfs none /sys/kernel && mkdir /sys/kernel/btf /sys/kernel/security &&
    mount --bind ${kept} /sys/kernel/btf && echo '${modes}' >/sys/kernel/security/lockdown`);
const libbpf = () => /libbpf\.so\.1 .* => (.*)/.exec(execFileSync('/sbin/ldconfig', ['-p']))[1];

for (const [what, prefix, fix] of [
  ['privileges', () => ['setpriv', '--bounding-set=-all'], /needs root.*sudo/],
  ['bpf call', () => without('bpf'), /bpf is blocked.*SystemCallFilter/],
  ['libbpf', () => hiding(`mount --bind /dev/null ${libbpf()}`), /apt install libbpf1/],
  ['BTF', () => hiding('mount -t tmpfs none /sys/kernel/btf'), /CONFIG_DEBUG_INFO_BTF/],
  ['lockdown', () => lockedDown('none integrity [confidentiality]'), /lockdown=confidentiality/],
]) {
  test(`without ${what}, record and doctor give the fix and render still works`, KERNEL, async () => {
    const run = (args, input) => start([...prefix(), ...STACKPROBE, ...args], { cwd: scratch(), input }).done;
    const recorded = await run(['record', '--', 'true']);
    assert.equal(recorded.status, 1);
    assert.match(recorded.stderr, /^stackprobe: error: [^\n]*\n$/);
    assert.match(recorded.stderr, fix);
    const doctor = await run(['doctor']);
    assert.equal(doctor.status, 1);
    assert.match(doctor.stdout, new RegExp(`^problem +${what} .*${fix.source}`, 'm'));
    assert.equal((await run(['render', '-o', '-', '-'], 'a;b 1\n')).stdout, 'a;b 1\n');
  });
}

for (const call of variants(['openat2', 'perf_event_open', 'membarrier'], (name) => name === 'openat2')) {
  test(`where ${call} is blocked, record and doctor say so`, KERNEL, async () => {
    const run = (...args) => start([...without(call), ...STACKPROBE, ...args], { cwd: scratch() }).done;
    const said = `the system call ${call} is blocked, so `;
    assert.match((await run('record', '--', 'true')).stderr, new RegExp(`warning: ${said}`));
    assert.match((await run('doctor')).stdout, new RegExp(`^limit +system calls +${said}`, 'm'));
  });
}

test('the lockdown that Secure Boot sets is no problem', KERNEL, async () => {
  const command = [...lockedDown('none [integrity] confidentiality'), ...STACKPROBE, 'record', '-o', '-', '--', 'true'];
  const { status, stderr } = await start(command).done;
  assert.equal(status, 0, stderr);
});

test('doctor finds every kind working', KERNEL, async () => {
  const { status, stdout, stderr } = await stackprobe(['doctor']);
  assert.equal(status, 0, stdout + stderr);
  assert.match(stdout, /^ok +system calls /m);
  for (const kind of ['oncpu', 'offcpu', 'io', 'mem', 'memleak', 'alloc', 'tasks'])
    assert.match(stdout, new RegExp(`^ok +${kind} `, 'm'));
});

test("doctor's trials select no process", KERNEL, async (t) => {
  const { mock } = t.mock.method(Capture, 'start', async () => ({ close() {} }));
  for await (const { status, subject } of diagnose(scratchSettings())) assert.notEqual(status, 'problem', subject);
  assert.equal(mock.callCount(), 7);
  for (const [, targets] of mock.calls.map((call) => call.arguments)) {
    assert.ok(isSelection(targets));
    assert.deepEqual([targets.pids, targets.commandPid], [[], undefined]);
  }
});

test("doctor's table of distributions is the one in the docs", async () => {
  const rows = (await stackprobe(['doctor', '--distributions'])).stdout.trimEnd().split('\n');
  const docs = readFileSync(join(REPO, 'docs/architecture.md'), 'utf8').replace(/ +/g, ' ');
  assert.ok(rows.length > 5);
  for (const row of rows) assert.ok(docs.includes(`| ${row.split(/ {2,}/).join(' | ')} |`), row);
});

test('every command has its own help', async () => {
  for (const command of 'run record render top diff serve config doctor install uninstall'.split(' ')) {
    const { status, stdout } = await stackprobe([command, '--help']);
    assert.equal(status, 0);
    assert.match(stdout, new RegExp(`^Usage: stackprobe ${command}`));
  }
});
