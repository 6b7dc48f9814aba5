// Five incidents among steady services, found by `explain` in what the service stored.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { startService } from '../agent/running-service.js';
import { JDKS } from '../java/jdks.js';
import { SYSTEM_PYTHON } from '../python/pythons.js';
import { scratch, stackprobe } from '../support/cli.js';
import { build, WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const KERNEL = needsKernel('g++', 'go', 'unshare', SYSTEM_PYTHON, JDKS[0].javac);
const CONFIG = `
  flame_name = { offcpu = true; mem = true; memleak = true; };
  application = ({ comm = "sessions"; });`;
const INCIDENTS = [
  { service: 'search', pattern: 'burst', name: 'rebuild_index', at: 70 },
  { service: 'Ledger', pattern: 'stall', name: 'Ledger.postEntry', at: 95, waker: /^Ledger\.auditBooks/ },
  { service: 'gateway', pattern: 'stall', name: 'fetch_rate', at: 125, waker: /./ },
  { service: 'orders', pattern: 'step', name: 'render_invoice', at: 160 },
  { service: 'sessions', pattern: 'growth', name: 'remember_session', at: 60 },
];

async function runServices(t, seconds, startOf) {
  const [classes, source] = [scratch(), (name) => join(WORKLOADS, 'incidents', name)];
  execFileSync(JDKS[0].javac, ['-d', classes, source('Ledger.java')]);
  const setUp = [
    `${build('incidents/search.cpp', ['-g'])} ${startOf('search')}`,
    `${build('incidents/sessions.c', ['-g'])} ${startOf('sessions')}`,
    `${SYSTEM_PYTHON} ${source('orders.py')} ${startOf('orders')}`,
    `${build('incidents/rates.go')} ${startOf('gateway')} | ${SYSTEM_PYTHON} ${source('gateway.py')}`,
    `${JDKS[0].home}/bin/java -XX:-UsePerfData -cp ${classes} Ledger ${startOf('Ledger')}`,
  ].reduce((script, command) => `${script}${command} & `, '');
  const startedMs = Date.now();
  const service = await startService(t, CONFIG, { setUp, folder: process.env.STACKPROBE_TEST_STORE });
  await sleep(1000 * seconds);
  await service.stop();
  const json = async (...args) =>
    JSON.parse((await stackprobe([...args, '--json', '--output-dir', service.folder])).stdout);
  return { json, startedMs, ...(await json('explain')) };
}

test('explain names each incident with its time and function, and nothing else', KERNEL, async (t) => {
  const { json, startedMs, findings } = await runServices(
    t,
    275,
    (name) => INCIDENTS.find(({ service }) => service === name).at,
  );
  for (const { summary } of findings) t.diagnostic(summary);
  assert.equal(findings.length, INCIDENTS.length);
  for (const { service, pattern, name, at, waker } of INCIDENTS) {
    const found = findings.find((finding) => finding.service.startsWith(service));
    assert.deepEqual([found?.pattern, found?.function.slice(0, name.length)], [pattern, name]);
    assert.ok(
      Math.abs((Date.parse(found.from) - startedMs) / 1000 - at) <= (pattern === 'growth' ? 35 : 3),
      found.summary,
    );
    assert.ok(found.line > 0, found.summary);
    if (waker) assert.match(found.waker.function, waker);

    const range = ['--type', found.kind, '--from', found.from, '--until', found.until, '--service', found.service];
    const { functions } = await json('top', ...range, '--frames', 'own', ...(waker ? ['--hide-idle'] : []));
    assert.equal(functions[0].name, found.function);
    assert.deepEqual(
      functions.filter((each) => /_worker|getTask/.test(each.name) && each.self > found.weight / 20),
      [],
    );
  }
});

test('ten steady minutes give no finding', KERNEL, async (t) => {
  assert.deepEqual((await runServices(t, 600, () => 9999)).findings, []);
});
