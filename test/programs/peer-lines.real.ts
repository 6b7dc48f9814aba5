// The hottest line, here and by a runtime's usual profiler, in one run.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { JDKS } from '../java/jdks.js';
import { SYSTEM_PYTHON } from '../python/pythons.js';
import { scratch, start } from '../support/cli.js';
import { record, Stacks, startWorkload } from '../support/recording.js';
import { hasProgram, needs, needsKernel } from '../support/requirements.js';

/** The function and line in which most stacks end, by a pattern that finds those in a frame. */
function hottest({ all, total }, pattern) {
  const weights = new Map();
  for (const { stack, weight } of all) {
    const place = [...stack.matchAll(pattern)].at(-1)?.slice(1).join(':');
    weights.set(place, (weights.get(place) ?? 0) + weight);
  }
  const [place, weight] = [...weights].sort((a, b) => b[1] - a[1])[0];
  return { place, percent: Math.round((100 * weight) / total) };
}

function assertAgree(t, ours, theirs) {
  t.diagnostic(`${ours.place} has ${ours.percent}% here, and ${theirs.place} ${theirs.percent}% there`);
  assert.ok(ours.place);
  assert.equal(ours.place, theirs.place);
}

const PY_SPY = { ...needsKernel(SYSTEM_PYTHON), ...needs(hasProgram('py-spy'), 'needs py-spy, from PyPI') };
const COMPARES = `import difflib
a = open(difflib.__file__).read()
print("ready", flush=True)
while True: difflib.SequenceMatcher(None, a[:3000], a[1500:4500], autojunk=False).ratio()`;

test("Python's difflib, beside py-spy", PY_SPY, async (t) => {
  const [{ pid }, output] = [await startWorkload(t, [SYSTEM_PYTHON, '-c', COMPARES]), join(scratch(), 'theirs')];
  const theirs = start(`py-spy record --nonblocking --format raw --duration 8 --pid ${pid} -o ${output}`.split(' '));
  const ours = await record(['--lines', '--duration', 8, '--pid', pid]);
  await theirs.done;
  const pattern = /(\w+) \([^()]*\.py:(\d+)\)/g;
  assertAgree(t, hottest(ours, pattern), hottest(new Stacks(readFileSync(output, 'utf8')), pattern));
});

test('Java, beside its Flight Recorder', needsKernel(JDKS[0].javac), async (t) => {
  const [output, bin] = [join(scratch(), 'theirs.jfr'), join(JDKS[0].home, 'bin')];
  const flags = [
    '-XX:+UnlockDiagnosticVMOptions',
    '-XX:+DebugNonSafepoints',
    `-XX:StartFlightRecording=settings=profile,filename=${output}`,
  ];
  const java = await startWorkload(t, JDKS[0].command(...flags, 'demo.Lines'));
  const ours = await record(['--lines', '--duration', 8, '--pid', java.pid]);
  java.child.kill();
  await java.done;
  const text = execFileSync(join(bin, 'jfr'), ['print', '--events', 'jdk.ExecutionSample', output], {
    encoding: 'utf8',
    maxBuffer: 1 << 28,
  });
  const folded = [...text.matchAll(/stackTrace = \[\n([^\]]*?)\n\s*(?:demo\.Lines\.main|\])/g)].map(
    ([, frames]) => `${frames.split('\n').reverse().join(';')} 1\n`,
  );
  for (const method of ['mix', 'price']) {
    const [here, there] = [
      String.raw`(${method}) \(Lines\.java:(\d+)\)`,
      String.raw`(${method})\([^()]*\) line: (\d+)`,
    ];
    assertAgree(t, hottest(ours, new RegExp(here, 'g')), hottest(new Stacks(folded.join('')), new RegExp(there, 'g')));
  }
});
