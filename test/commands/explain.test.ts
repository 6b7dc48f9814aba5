import assert from 'node:assert/strict';
import { test } from 'node:test';
import { explainRange } from '../../src/store/explain.js';
import { STACKPROBE, stackprobe, start } from '../support/cli.js';
import { MINUTES, START, second, writeIncidents } from '../support/incidents.js';

const { dir } = await writeIncidents();
const explain = async (...flags) =>
  JSON.parse((await stackprobe(['explain', '--json', '--output-dir', dir, ...flags])).stdout);

test('each incident is named once, with its time, function, line and waker', async () => {
  const findings = (await explain()).findings.sort((a, b) => a.line - b.line);
  assert.deepEqual(
    findings.map((finding) => [finding.pattern, finding.service, finding.function, finding.line, finding.waker]),
    [
      ['step', 'shop/web', 'encode', 20, undefined],
      ['burst', 'shop/web', 'reindex', 30, undefined],
      ['stall', 'postgresql', 'commit', 50, { service: 'postgresql', function: 'audit' }],
      ['growth', 'shop/web', 'remember', 70, undefined],
    ],
  );
  const [step, burst, stall] = findings;
  assert.deepEqual([burst.from, burst.until, stall.from, stall.until], [131.2, 133.2, 250, 256].map(second));
  assert.ok(Math.abs(Date.parse(step.from) - Date.parse(second(400))) <= 2000, step.from);

  for (const finding of findings) {
    const script = `stackprobe() { ${STACKPROBE.join(' ')} "$@"; }; ${finding.command}`;
    assert.match(
      (await start(['sh', '-c', script]).done).stdout,
      new RegExp(`\\b${finding.function} \\(.*:${finding.line}\\)|audit`),
    );
  }
});

test('a range or a filter leaves the others out, and a quiet one says so', async () => {
  const functionsFor = async (...flags) => (await explain(...flags)).findings.map((finding) => finding.function);
  assert.deepEqual(await functionsFor('--from', second(120), '--until', second(140)), ['reindex']);
  assert.deepEqual(await functionsFor('--service', 'postgresql'), ['commit']);
  const { stdout } = await stackprobe(['explain', '--output-dir', dir, '--until', second(100)]);
  assert.match(stdout, /^Nothing was unusual/);
});

test('the noise of sampling is never a finding', async () => {
  for (let seed = 2; seed < 7; seed++) {
    const { general } = await writeIncidents({ seed, isQuiet: true });
    const range = { fromMs: START, untilMs: START + MINUTES * 60_000 };
    const { findings } = await explainRange(general.flame_dir, {
      kinds: ['oncpu', 'offcpu', 'memleak'],
      range,
      filter: {},
    });
    assert.deepEqual(findings, []);
  }
});
