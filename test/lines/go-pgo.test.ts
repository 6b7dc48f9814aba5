import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gunzipSync } from 'node:zlib';
import { Profile } from 'pprof-format';
import { startService } from '../agent/running-service.js';
import { scratch, stackprobe } from '../support/cli.js';
import { build, WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

/** Go's own profiles have start lines from 1.20, and its compiler takes a profile by default from 1.21. */
const hasPgo = !/go1\.(1\d|20)\b/.test(String(spawnSync('go', ['version']).stdout));

function startLinesIn(path) {
  const { function: functions, stringTable } = Profile.decode(gunzipSync(readFileSync(path)));
  const pairs = functions.map(({ name, startLine }) => [stringTable.strings[Number(name)], Number(startLine)]);
  return Object.fromEntries(pairs.filter(([name, line]) => name.startsWith('main.') && line > 0));
}

/** The calls of `price` that the compiler inlines. Only this package is compiled with the profile, which is quick. */
function inlinedCalls(flags) {
  const command = ['build', `-gcflags=-m ${flags}`, '-o', join(scratch(), 'tuned'), 'pricing.go'];
  const { status, stderr } = spawnSync('go', command, { cwd: WORKLOADS, encoding: 'utf8' });
  assert.equal(status, 0, stderr);
  return [...stderr.matchAll(/pricing\.go:(\d+):\d+: inlining call to price/g)].map(([, line]) => Number(line));
}

test(
  "Go's compiler inlines the hot call, and not the cold one, by a profile from the store",
  needsKernel('go', 'gcc'),
  async (t) => {
    if (!hasPgo) return t.skip('needs Go 1.21');
    const config = `general = { aggregation_period = 1; whitelist_enable = true }; application = ( { comm = "^pricing$" } )`;
    const service = await startService(t, config, { setUp: `${build('pricing.go')} 600 &` });
    const [profile, again] = ['default.pb.gz', 'again.pb.gz'].map((name) => join(scratch(), name));
    await service.stores(/main\.main;main\.total;main\.price /);
    await service.aggregations(2);
    await service.stop();
    await stackprobe(['render', '--output-dir', service.folder, '-o', profile]);
    assert.deepEqual(startLinesIn(profile), { 'main.price': 11, 'main.total': 20, 'main.main': 24 });
    await stackprobe(['render', profile, '-o', again]);
    assert.deepEqual(startLinesIn(again), startLinesIn(profile));

    assert.deepEqual(inlinedCalls(''), []);
    const inlined = inlinedCalls(`-pgoprofile=${profile}`);
    assert.ok(inlined.includes(21) && !inlined.includes(26), String(inlined));
  },
);
