// Debian's own servers and tools, none built with frame pointers, sampled by stackprobe and by perf in the same run.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chmodSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { withDescendants } from '../../src/targets/family.js';
import { scratch, start, until } from '../support/cli.js';
import { assertWhole, build, record, Stacks, startRecord } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';
import { background, freePort } from '../support/servers.js';

const SECONDS = 6;
const HEAVY_PERCENT = 5;
/** A stripped program's `_start` has no name, nor has glibc's `clone3` without its debug file. */
const ROOT = /^\[\d+\][^;]*;(_start|clone3?|[^;]+;__libc_start_main|libc\.so\.6\+0x[0-9a-f]+)(;|$)/;
/**
 * With `-p`, perf's timer belongs to the task, and is stopped and started again inside each context switch. Ours belongs
 * to the CPU, so the two see different amounts of the switch itself. And perf loses the callers of the vDSO, where the
 * clock is read. Both kinds of sample are left out of the comparison.
 */
const COMPARABLE = /^(?!.*(__schedule|\[vdso\]|gettimeofday|clock_gettime))/s;
const succeeds = async (command) => (await start(command).done).status === 0;

/** perf's user stacks, as folded text. */
function foldPerf(data) {
  const options = { encoding: 'utf8', maxBuffer: 1 << 29, stdio: 'pipe' };
  const samples = execFileSync('perf', ['script', '-i', data, '-F', 'ip,sym,dso', '--no-inline'], options).split(
    '\n\n',
  );
  const namesOf = (sample) =>
    [...sample.matchAll(/^\s*([0-9a-f]+) (.*) \(.*\)$/gm)].filter(([, ip]) => ip.length < 16).map(([, , name]) => name);
  return new Stacks(
    samples
      .filter((sample) => COMPARABLE.test(sample))
      .map((sample) => `${namesOf(sample).reverse().join(';')} 1\n`)
      .join(''),
  );
}

/** Each path from the root, with its share. Only names that both tools use count, as they pick among aliases differently. */
function pathShares(stacks, other) {
  const shared = new Set(other.all.flatMap(({ stack }) => stack.split(';')));
  const shares = new Map();
  for (const { stack, weight } of stacks.all) {
    let path = '';
    for (const frame of stack.split(';').filter((name) => shared.has(name) && name !== '[unknown]')) {
      path += `;${frame}`;
      shares.set(path, (shares.get(path) ?? 0) + (100 * weight) / stacks.total);
    }
  }
  return shares;
}

/** A server needs enough load that it seldom sleeps. Each sleep restarts perf's timer, and perf's shares then swing by 5 points. */
async function compare(t, pid) {
  const data = join(scratch(), 'perf.data');
  // The two rates differ, so that one timer does not keep firing inside the other's interrupt.
  const recording = startRecord(['--frequency', 971, '--pid', pid]);
  await recording.started();
  const perf = 'perf record -q -N -e cpu-clock -F 911 --call-graph dwarf,32768 -m 4096'.split(' ');
  const isRecorded = await succeeds([
    ...perf,
    '-o',
    data,
    '-p',
    withDescendants([pid]).join(),
    '--',
    'sleep',
    String(SECONDS),
  ]);
  recording.child.kill('SIGINT');
  const ours = await recording.done;
  assert.ok(isRecorded);
  const whole = 100 - (100 * Object.values(ours.accounting.cut).reduce((sum, weight) => sum + weight, 0)) / ours.total;
  ours.assertShare(ROOT, 99);
  assert.ok(whole >= 99, JSON.stringify(ours.accounting));

  const theirs = foldPerf(data);
  const compared = ours.only(COMPARABLE);
  const [ourShares, theirShares] = [pathShares(compared, theirs), pathShares(theirs, compared)];
  const heavy = [
    ...new Set([...ourShares, ...theirShares].filter(([, share]) => share >= HEAVY_PERCENT).map(([path]) => path)),
  ];
  const gaps = heavy.map((path) => Math.abs((ourShares.get(path) ?? 0) - (theirShares.get(path) ?? 0)));
  const widest = Math.max(...gaps);
  const worst = heavy[gaps.indexOf(widest)];
  t.diagnostic(
    `${whole.toFixed(2)}% of ${ours.accounting.samples} samples whole; ${heavy.length} paths within ${widest.toFixed(1)} points of perf`,
  );
  assert.ok(
    heavy.length > 0 && widest <= 5,
    `${worst}: ${ourShares.get(worst)}% here, ${theirShares.get(worst)}% by perf`,
  );
}

test('redis-server', needsKernel('perf', 'redis-server', 'redis-benchmark'), async (t) => {
  const port = await freePort();
  const { pid } = background(t, ['redis-server', '--bind', '127.0.0.1', '--port', port, '--save', ''], {
    cwd: scratch(),
  });
  await until('redis', () => succeeds(['redis-cli', '-p', port, 'ping']));
  background(
    t,
    `redis-benchmark -q -p ${port} -n 100000000 -c 200 -P 32 -r 10000 zadd scores __rand_int__ __rand_int__`.split(' '),
  );
  await compare(t, pid);
});

async function startNginx(t, scheme) {
  const [port, folder] = [await freePort(), scratch()];
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi']
    .map((name) => `${name}_temp_path ${folder}/tmp;`)
    .join(' ');
  chmodSync(folder, 0o755);
  writeFileSync(join(folder, 'index.html'), randomBytes(4000).toString('hex'));
  const key = join(folder, 'key');
  execFileSync('openssl', `req -x509 -nodes -subj /CN=test -keyout ${key} -out ${key}.crt`.split(' '), {
    stdio: 'pipe',
  });
  const tls =
    scheme === 'https' ? `ssl; ssl_certificate ${key}.crt; ssl_certificate_key ${key}; keepalive_requests 200` : '';
  const server = `server { listen 127.0.0.1:${port} ${tls}; root ${folder}; }`;
  writeFileSync(
    join(folder, 'nginx.conf'),
    `daemon off; pid ${folder}/pid; events {} http { ${temporary} access_log ${folder}/log; ${server} }`,
  );
  const { pid } = background(t, ['nginx', '-e', 'stderr', '-c', join(folder, 'nginx.conf')]);
  await until('a worker', () => withDescendants([pid]).length > 1);
  background(t, ['wrk', '-t1', '-c200', '-d60', `${scheme}://127.0.0.1:${port}/`]);
  return pid;
}

test('nginx', needsKernel('perf', 'nginx', 'wrk', 'openssl'), async (t) => compare(t, await startNginx(t, 'http')));

test('nginx with TLS', needsKernel('nginx', 'wrk', 'openssl'), async (t) => {
  const stacks = await record(['--frequency', 2000, '--duration', SECONDS, '--pid', await startNginx(t, 'https')]);
  assert.ok(stacks.percent(/;SSL_write;/) > 10 && stacks.percent(/;SSL_do_handshake;|;ossl_statem|libssl/) > 10);
  assertWhole(t, stacks);
});

async function startPostgres(t) {
  const [port, folder] = [await freePort(), scratch()];
  const bin = `/usr/lib/postgresql/${readdirSync('/usr/lib/postgresql').sort().at(-1)}/bin`;
  const asNobody = (name, ...args) => [
    'setpriv',
    '--reuid=65534',
    '--regid=65534',
    '--clear-groups',
    join(bin, name),
    ...args,
  ];
  const pgbench = [join(bin, 'pgbench'), '-h', '127.0.0.1', '-p', port, '-U', 'bench'];
  chmodSync(folder, 0o777);
  assert.ok(await succeeds(asNobody('initdb', '-U', 'bench', '-N', join(folder, 'data'))));
  const { pid } = background(
    t,
    asNobody('postgres', '-D', join(folder, 'data'), '-h', '127.0.0.1', '-p', port, '-k', folder, '-F'),
  );
  await until('PostgreSQL', () => succeeds([...pgbench, '-i', 'postgres']));
  return { pid, pgbench, psql: [join(bin, 'psql'), ...pgbench.slice(1), 'postgres', '-c'] };
}

test("a wait for a PostgreSQL table lock names the holder's process", needsKernel('pgbench', 'setpriv'), async (t) => {
  const { pid, psql } = await startPostgres(t);
  const recording = startRecord(['--type', 'offcpu', '--wakers', '--pid', pid]);
  await recording.started();
  const holding = ['SELECT pg_backend_pid()', '-c', 'BEGIN; LOCK pgbench_branches', '-c', 'SELECT pg_sleep(4); COMMIT'];
  const holder = start([...psql, ...holding]);
  await until('the lock', () => holder.output.stdout.includes('LOCK TABLE'));
  await start([...psql, 'SELECT count(*) FROM pgbench_branches']).done;
  recording.child.kill('SIGINT');
  const [holderPid] = /\d+/.exec(holder.output.stdout);
  const stalled = (await recording.done).only(/^((?!woken by).)*;ProcSleep;/);
  assert.ok(stalled.total > 2e6);
  t.diagnostic(`${stalled.assertShare(new RegExp(`woken by\\];\\[${holderPid}\\]postgres;.*;ProcLockWakeup;`), 90)}%`);
});

test('PostgreSQL', needsKernel('perf', 'pgbench', 'setpriv'), async (t) => {
  const { pid, pgbench } = await startPostgres(t);
  const load = background(t, [...pgbench, '-c', '2', '-T', '60', '-P', '1', 'postgres']);
  await until('the clients', () => load.output.stderr.includes('progress'));
  await compare(t, pid);
});

const PYTHON = 'import json, re\nwhile True: re.findall(r"\\d+", json.dumps(sorted(map(str, range(10000)))))';

for (const [name, command] of [
  ['python3', () => ['/usr/bin/python3', '-c', PYTHON]],
  ['xz', () => ['sh', '-c', 'exec xz -c </dev/urandom >/dev/null']],
  ['openssl speed', () => ['openssl', 'speed', '-seconds', '60', 'rsa2048']],
  ['C++', () => [build('shapes.cpp'), '60']],
  ['Rust', () => [build('cart.rs'), '60']],
]) {
  test(name, needsKernel('perf', 'xz', 'openssl', 'g++', 'rustc'), (t) => compare(t, background(t, command()).pid));
}
