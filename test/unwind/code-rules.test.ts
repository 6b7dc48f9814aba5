import assert from 'node:assert/strict';
import { test } from 'node:test';
import { lastAtOrBelow } from '../../src/base/typed-arrays.js';
import { buildUnwindTable } from '../../src/binary/unwind/table-builder.js';
import { forEachCodeRule } from '../../src/binary/unwind/x64-code-rules.js';
import { decode } from '../../src/binary/unwind/x64-instruction.js';
import { openElf, run, systemLibrary } from '../elf/fixtures.js';
import { needsPrograms } from '../support/requirements.js';

const TOOLS = needsPrograms('gcc', 'objdump');

// Other machines have no x86-64 libraries to compare with, and never use these rules.
for (const name of process.arch === 'x64' ? ['libc.so.6', 'libm.so.6', 'libstdc++.so.6'] : []) {
  test(`instructions in ${name} have the lengths that objdump gives`, TOOLS, () => {
    const elf = openElf(systemLibrary(name));
    const { address, size } = elf.section('.text');
    const code = elf.bytesAt(address, size);
    const listing = run('objdump', ['-d', '-w', '--section=.text', systemLibrary(name)]);
    const lines = [...listing.matchAll(/^ *(\w+):\t((?:\w\w )+).*$/gm)];
    // objdump joins `fwait` to the instruction after it.
    const wrong = lines.filter(([, at, bytes]) => {
      const offset = Number(`0x${at}`) - address;
      return !bytes.startsWith('9b') && decode(code, offset)?.end !== offset + bytes.length / 3;
    });
    assert.ok(lines.length > 50_000);
    assert.deepEqual(
      wrong.slice(0, 5).map(([line]) => line),
      [],
    );
  });

  test(`rules worked out from the code of ${name} agree with its compiler's own`, TOOLS, (t) => {
    const elf = openElf(systemLibrary(name));
    const { offsets, ruleIndexes, rules } = buildUnwindTable(elf);
    const bytes = { same: 0, wrong: 0 };
    const wrong = [];
    const compare = (start, end, rule) => {
      const known = rules[ruleIndexes[lastAtOrBelow(offsets, elf.offsetOfAddress(start))] ?? 0];
      if (known.kind !== 'step' || known.cfaRegister !== rule.cfaRegister) return;
      const isSame =
        known.cfaOffset === rule.cfaOffset && (rule.fpSaved === 'same' || known.fpOffset === rule.fpOffset);
      bytes[isSame ? 'same' : 'wrong'] += end - start;
      if (!isSame) wrong.push(start.toString(16));
    };
    forEachCodeRule(elf, () => true, compare);
    const { size } = elf.section('.text');
    t.diagnostic(
      `${((100 * bytes.same) / size).toFixed(1)}% of the code has the same rule, ${((100 * bytes.wrong) / size).toFixed(3)}% another`,
    );
    assert.ok(bytes.same > 0.6 * size);
    assert.ok(bytes.wrong < 0.002 * size, `${wrong.filter((_, index) => index % 20 === 0).slice(0, 40)}`);
  });
}
