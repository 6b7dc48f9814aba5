import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { FormatError } from '../../src/base/errors.js';
import { forEachLine } from '../../src/runtimes/python/line-table.js';
import { JDKS } from '../java/jdks.js';
import { PYTHONS } from '../python/pythons.js';
import { propertyRuns } from '../support/fuzz.js';
import { record, startWorkload, WORKLOADS } from '../support/recording.js';
import { needsKernel, variants } from '../support/requirements.js';

const lineOf = (file, mark) =>
  readFileSync(join(WORKLOADS, file), 'utf8')
    .split('\n')
    .findIndex((line) => line.endsWith(` ${mark}`)) + 1;

async function assertLines(t, command, frameAt) {
  const { pid } = await startWorkload(t, command);
  const stacks = await record(['--frequency', 1000, '--duration', 2, '--lines', '--frames', 'own', '--pid', pid]);
  const [hot, cool] = ['hot', 'cool'].map((mark) => stacks.percent(new RegExp(frameAt('price', mark))));
  assert.ok(
    hot + cool > 85 && Math.abs((100 * hot) / (hot + cool) - 75) < 8,
    `${hot}% and ${cool}% of\n${stacks.text}`,
  );
  stacks.only(new RegExp(frameAt('price', 'cool'))).assertShare(new RegExp(`${frameAt('mix', 'innermost')}$`), 90);
}

for (const python of PYTHONS) {
  test(`${python}: a frame has the line that runs, or that of its call`, needsKernel(python), (t) =>
    assertLines(
      t,
      [python, join(WORKLOADS, 'lines.py')],
      (name, mark) => `;${name} \\(workloads/lines\\.py:${lineOf('lines.py', mark)}\\)_\\[p\\]`,
    ),
  );
}

for (const jdk of JDKS) {
  for (const mode of variants(['-Xmixed', '-Xint', '-XX:TieredStopAtLevel=1'], (mode) => mode === '-Xmixed')) {
    test(
      `${jdk.home}: a frame has the line that runs, or that of its call, with ${mode}`,
      needsKernel(jdk.javac),
      (t) =>
        assertLines(
          t,
          jdk.command(mode, 'demo.Lines'),
          (name, mark) => `;demo\\.Lines\\.${name} \\(Lines\\.java:${lineOf('java/Lines.java', mark)}\\)_\\[j\\]`,
        ),
    );
  }
}

test('any table of Python lines gives stretches in order, or a FormatError', () => {
  const property = fc.property(fc.integer({ min: 9, max: 14 }), fc.uint8Array({ maxLength: 200 }), (minor, bytes) => {
    let last = 0;
    try {
      forEachLine(minor, Buffer.from(bytes), 1, (end) => {
        assert.ok(end >= last);
        last = end;
      });
    } catch (error) {
      if (!(error instanceof FormatError)) throw error;
    }
  });
  fc.assert(property, propertyRuns(500));
});
