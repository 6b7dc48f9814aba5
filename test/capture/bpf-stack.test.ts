// Linux 5.10 rounds each function's stack up to 32 bytes, and refuses a chain of calls that takes over 512. Later kernels
// are more lenient, so a walker that has outgrown this would load on the machine that runs the tests.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { REPO } from '../support/cli.js';
import { needsPrograms } from '../support/requirements.js';

const [ROUNDED_TO_BYTES, MAX_BYTES] = [32, 512];
// These are from <linux/bpf.h>.
const [INSTRUCTION_BYTES, FRAME_POINTER, PSEUDO_CALL] = [8, 10, 1];
const CLASS = { load: 1, storeConstant: 2, store: 3 };
const OPCODE = { addConstant: 0x07, call: 0x85, move: 0xbf };

/** Gives an object's functions, each with the bytes of stack that it uses and the functions that it calls. */
function functionsIn(path) {
  const [file, listing] = [
    readFileSync(path),
    execFileSync('readelf', ['-SsrW', path], { encoding: 'utf8', maxBuffer: Infinity }),
  ];
  const hex = (digits) => Number.parseInt(digits, 16);
  const sections = [...listing.matchAll(/^ +\[ *(\d+)\] (\S+) +PROGBITS +\w+ (\w+)/gm)];
  const functions = [...listing.matchAll(/^ +\d+: (\w+) +(\w+) FUNC .* (\d+) (\w+)$/gm)].map(
    ([, start, bytes, index, name]) => {
      const [, , section, offset] = sections.find(([, each]) => each === index);
      return {
        name,
        section,
        start: hex(start),
        code: file.subarray(hex(offset) + hex(start)).subarray(0, Number(bytes)),
      };
    },
  );
  const relocated = new Map(
    listing.split("Relocation section '.rel").flatMap((part) => {
      const calls = [...part.matchAll(/^(\w+) +\w+ R_BPF_\w+ +(\w+) /gm)];
      return calls.map(([, at, symbol]) => [`${part.split("'")[0]} ${hex(at)}`, hex(symbol)]);
    }),
  );
  for (const own of functions) {
    const { code, section, start } = own;
    Object.assign(own, { bytes: 1, callees: [] });
    for (let at = 0; at < code.length; at += INSTRUCTION_BYTES) {
      const [opcode, target, source] = [code[at], code[at + 1] & 15, code[at + 1] >> 4];
      const base = { [CLASS.load]: source, [CLASS.storeConstant]: target, [CLASS.store]: target }[opcode & 7];
      if (base === FRAME_POINTER) own.bytes = Math.max(own.bytes, -code.readInt16LE(at + 2));
      if (opcode === OPCODE.move && source === FRAME_POINTER && code[at + INSTRUCTION_BYTES] === OPCODE.addConstant)
        own.bytes = Math.max(own.bytes, -code.readInt32LE(at + INSTRUCTION_BYTES + 4));
      if (opcode !== OPCODE.call || source !== PSEUDO_CALL) continue;
      const from = relocated.get(`${section} ${start + at}`) ?? start + at;
      const address = from + INSTRUCTION_BYTES * (code.readInt32LE(at + 4) + 1);
      own.callees.push(functions.find((each) => each.section === '.text' && each.start === address));
    }
  }
  return functions;
}

const depthOf = ({ bytes, callees }) =>
  Math.ceil(bytes / ROUNDED_TO_BYTES) * ROUNDED_TO_BYTES + Math.max(0, ...[...new Set(callees)].map(depthOf));

for (const arch of ['x64', 'arm64']) {
  test(`the stepped walker's stack fits Linux 5.10 in every probe, on ${arch}`, needsPrograms('readelf'), (t) => {
    const folder = join(REPO, 'bpf/objects', arch);
    const functions = readdirSync(folder).flatMap((name) => functionsIn(join(folder, name)));
    const depths = functions.filter(({ name }) => name.endsWith('_sw')).map((probe) => [probe.name, depthOf(probe)]);
    t.diagnostic(depths.join(' '));
    assert.ok(Object.fromEntries(depths).tick_sw > MAX_BYTES / 2, 'the calls were not followed');
    assert.deepEqual(
      depths.filter(([, bytes]) => bytes > MAX_BYTES),
      [],
    );
  });
}
