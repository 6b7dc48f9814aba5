import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { hashOfSources } from '../../scripts/build-bpf.js';
import { parseCpuList } from '../../src/linux/perf-events.js';
import * as exported from '../../src/linux/records.js';
import { REPO } from '../support/cli.js';
import { needsPrograms } from '../support/requirements.js';

const records = { ...exported };
const STRUCTS =
  'control process_key process frame segment sample_record saved_walk saved_mapping resumed_walk count_key total count time_entry allocation mapping_change exit_cookie code_file file_facts rule runtime program ending notice'.split(
    ' ',
  );
const ENUMS = {
  WANT: 'WANT',
  FRAME_TYPE: 'FRAME',
  SEGMENT_FLAG: 'SEGMENT',
  SAMPLE_FLAG: 'SAMPLE',
  FILE_STATE: 'FILE',
  RULE_KIND: 'RULE',
  RULE_FLAG: 'RULE',
  NOTICE_TYPE: 'NOTICE',
  LOOK: 'LOOK',
  TIME_TYPE: 'TIME',
  EXIT_FLAG: 'EXIT',
};
const LISTS = { WALK_ENDS: 'END', MEASURES: 'MEASURE', DROPS: 'DROP' };
const NUMBERS = [
  'NAME_BYTES',
  'TABLE_BLOCK_WORDS',
  'TABLE_CHUNK_BLOCKS',
  'VDSO_FILE',
  'NO_CODE_OFFSET',
  'TICK_NS',
  'SAVED_PAGE_BYTES',
  'MAX_SAVED_PAGES',
  'MAX_SAVED_MAPPINGS',
  'FRAME_ADDRESS_BITS',
];

test('the TypeScript records have the layout of the C ones', needsPrograms('gcc'), () => {
  const facts = [
    ...STRUCTS.flatMap((name) =>
      Object.entries(records[name.toUpperCase()]).map(([field, value]) => [
        field === 'bytes' ? `sizeof(struct ${name})` : `offsetof(struct ${name}, ${field})`,
        value,
      ]),
    ),
    ...Object.entries(ENUMS).flatMap(([name, prefix]) =>
      Object.entries(records[name]).map(([key, value]) => [`${prefix}_${key.toUpperCase()}`, value]),
    ),
    ...Object.entries(LISTS).flatMap(([name, prefix]) =>
      records[name].map((key, value) => [`${prefix}_${key.toUpperCase()}`, value]),
    ),
    ...NUMBERS.map((name) => [name, records[name]]),
    ['MEASURES', records.MEASURES.length],
    ['DROPS', records.DROPS.length],
  ];
  const source = [
    '#include <stddef.h>\n#include <stdint.h>',
    ...[8, 16, 32, 64].map((bits) => `typedef uint${bits}_t u${bits}; typedef int${bits}_t s${bits};`),
    '#include "records.h"',
    ...facts.map(([expression, value]) => `_Static_assert(${expression} == ${value}, "${expression}");`),
  ].join('\n');
  const { status, stderr } = spawnSync('gcc', ['-fsyntax-only', '-I', join(REPO, 'bpf'), '-xc', '-'], {
    input: source,
  });
  assert.equal(status, 0, String(stderr));
});

test('the checked-in BPF objects were built from the present sources', () => {
  const built = readFileSync(join(REPO, 'bpf/objects/sources.sha256'), 'utf8');
  assert.equal(built, hashOfSources(), 'run `npm run build:bpf` and commit bpf/objects/');
});

test('the list of online CPUs may have gaps', () => {
  assert.deepEqual(parseCpuList('0-2,5,8-9'), [0, 1, 2, 5, 8, 9]);
});
