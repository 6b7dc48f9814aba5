// Where the loops of a compiled method are. A loop's only debug record is often that of its safepoint poll.
import { arm64Flow } from '../../binary/elf/control-flow.js';
import { decode } from '../../binary/unwind/x64-instruction.js';

/** The jump that closes a loop is sought this far beyond its poll. */
const MAX_LOOP_TAIL_BYTES = 4096;
const [REX_B, TEST] = [0x41, 0x85];

export interface Loop {
  start: number;
  end: number;
}

/** A poll is `test %eax, (memory)` or `ldr wzr, [register]`. Its record has the offset at which it begins. */
function isPoll(code: Buffer, at: number, isArm64: boolean): boolean {
  if (at < 0 || at + 4 > code.length) return false;
  if (isArm64) return code.readUInt32LE(at) % 32 === 31 && code.readUInt32LE(at) >>> 10 === 0xb9400000 >>> 10;
  const opcodeAt = code[at] === REX_B ? at + 1 : at;
  return code[opcodeAt] === TEST && (code[opcodeAt + 1] & 0xb8) === 0;
}

/** Gives the end of the instruction at an offset, and where it jumps to if it does. */
function jumpAt(code: Buffer, at: number, isArm64: boolean): { end: number; target?: number } | undefined {
  if (isArm64) return arm64Flow(code.subarray(at), at);
  const instruction = decode(code, at);
  if (!instruction) return undefined;
  const { opcode, end, immediate } = instruction;
  const isJump = opcode === 0xe9 || opcode === 0xeb || opcode >> 4 === 0x7 || opcode >> 4 === 0x18;
  return { end, target: isJump ? end + immediate : undefined };
}

/** Gives the first jump between two offsets that leads back to a place which `isStart` accepts. */
function findLoop(code: Buffer, from: number, until: number, isArm64: boolean, isStart: (at: number) => boolean) {
  for (let at = from; at < Math.min(until, code.length); ) {
    const { end, target } = jumpAt(code, at, isArm64) ?? {};
    if (end === undefined) break;
    if (target !== undefined && target >= 0 && target < end && isStart(target)) return { start: target, end };
    at = end;
  }
  return undefined;
}

/** The innermost loop around the record at this offset, if that is a poll's. */
export function loopOfPoll(code: Buffer, offset: number, isArm64: boolean): Loop | undefined {
  if (!isPoll(code, offset, isArm64)) return undefined;
  return findLoop(code, offset, offset + MAX_LOOP_TAIL_BYTES, isArm64, (start) => start <= offset);
}

/** Whether any bytes here look like a conditional jump back. Few do, and this is far quicker than decoding. */
function mayJumpBack(code: Buffer, from: number, until: number): boolean {
  for (let at = from; at < until - 1 && at < code.length; at++) {
    if (code[at] >> 4 === 0x7 && code[at + 1] >= 0x80 && at + code[at + 1] - 254 >= from) return true;
    if (code[at] === 0x0f && code[at + 1] >> 4 === 0x8 && code[at + 5] === 0xff) return true;
  }
  return false;
}

/** A loop that lies wholly between two records, and so has none. */
export function loopBetween(code: Buffer, from: number, until: number, isArm64: boolean): Loop | undefined {
  if (from < 0 || !(isArm64 || mayJumpBack(code, from, until))) return undefined;
  return findLoop(code, from, until, isArm64, (start) => start >= from);
}
