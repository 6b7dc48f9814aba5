import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { UsageError } from '../../src/base/errors.js';
import { parseLibconfig, plainValue } from '../../src/config/libconfig-parser.js';
import { parseSettings } from '../../src/config/settings.js';
import { REPO } from '../support/cli.js';
import { propertyRuns } from '../support/fuzz.js';

const name = fc.stringMatching(/^[A-Za-z*][-\w*]{0,8}$/).filter((text) => !/^(true|false)$/i.test(text));
const { group } = fc.letrec((tie) => ({
  group: fc.dictionary(name, tie('value'), { maxKeys: 4, noNullPrototype: true }),
  value: fc.oneof(
    { maxDepth: 4 },
    fc.boolean(),
    fc.maxSafeInteger(),
    fc.string({ unit: 'binary' }),
    fc.array(tie('value'), { maxLength: 4 }),
    tie('group'),
  ),
}));

const escaped = (character) => Buffer.from(character).toString('hex').replace(/../g, '\\x$&');

function written(value, gap) {
  if (typeof value === 'string') return `"${value.replace(/["\\\r\ufffd]/g, escaped)}"`;
  if (Array.isArray(value)) return `(${value.map((item) => written(item, gap)).join(`,${gap}`)})`;
  return typeof value === 'object' ? `{${members(value, gap)}}` : String(value);
}

function members(value, gap) {
  return Object.entries(value).reduce((text, [key, member]) => `${text}${key}${gap}=${written(member, gap)}${gap}`, '');
}

test('any tree of values is read back as it was written', () => {
  const gap = fc.constantFrom(' ', '\r\n', ' # "\n', '/* { */', '\t// x\n');
  const check = (value, between) =>
    assert.deepEqual(plainValue(parseLibconfig(members(value, between), 'x.conf')), value);
  fc.assert(fc.property(group, gap, check), propertyRuns());
});

test('a damaged settings file loads, or fails with its file and line', (t) => {
  t.mock.method(process.stderr, 'write', () => true);
  const shipped = readFileSync(join(REPO, 'conf/stackprobe.conf'), 'utf8');
  const words = shipped
    .replace(/# (?=[\w.]+ = |\{)/g, '')
    .replace(/#.*|token_file = "[^"]*";/g, '')
    .match(/"[^"]*"|\w+|\S/g);
  const odd = fc.constantFrom('()', '{}', '[]', '1e999', '0x7FFFFFFFFFFFFFFFL', 'constructor', '"("', '-1', '');
  const edit = fc.tuple(fc.nat(words.length - 1), fc.oneof(odd, fc.constantFrom(...words), fc.string()));
  assert.equal(parseSettings(words.join(' ')).application.length, 3);
  const check = (edits) => {
    const text = edits.reduce((edited, [at, word]) => edited.with(at, word), words).join(' ');
    try {
      assert.ok(parseSettings(text, 'x.conf').general.period >= 1);
    } catch (error) {
      assert.ok(error instanceof UsageError && /^x\.conf:\d+: /.test(error.message), error);
    }
  };
  fc.assert(fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), check), propertyRuns(1000));
});
