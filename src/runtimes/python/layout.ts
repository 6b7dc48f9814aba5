import { readU64 } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { UnsupportedRuntime } from '../runtime.js';

/** `enum python_style` in bpf/runtimes/python.h. */
const STYLE = { oneFrame: 0, flaggedEntry: 1, entryFrame: 2 };
const FIRST_MINOR = 9;
/** A later version is read if its own table of offsets makes sense, and fits its first thread. */
const LAST_TESTED_MINOR = 15;
/** What the walker reads of a frame at once. */
const MAX_FRAME_BYTES = 255;

/** Offsets in CPython's own structures, in the order of `struct python_layout` in bpf/runtimes/python.h. */
const PYTHON_3_9 = {
  style: STYLE.oneFrame,
  firstInterpreterAddress: 32,
  nextInterpreter: 0,
  firstThread: 8,
  nextThread: 8,
  threadId: 176,
  threadCframe: 0,
  cframePrevious: 0,
  currentFrame: 24,
  isFrameInCframe: 0,
  framePrevious: 24,
  frameCode: 32,
  frameEntry: 0,
  frameBytes: 112,
  framePosition: 104,
  codeInstructions: 0,
  codeFirstLine: 40,
  codeName: 112,
  codeFilename: 104,
  stringLength: 16,
  stringKindBit: 2,
  asciiData: 48,
  compactData: 72,
  loopStart: 0,
  loopEnd: 0,
  coldStart: 0,
  coldEnd: 0,
  minor: 9,
  codeLines: 120,
  bytesLength: 16,
  bytesData: 32,
};
export type Layout = typeof PYTHON_3_9;

const PYTHON_3_10: Layout = { ...PYTHON_3_9, threadCframe: 48, cframePrevious: 8, framePosition: 96 };

/** From this version on, `codeName` is the qualified name. */
const PYTHON_3_11: Layout = {
  ...PYTHON_3_9,
  style: STYLE.flaggedEntry,
  firstInterpreterAddress: 40,
  firstThread: 16,
  threadId: 152,
  threadCframe: 56,
  cframePrevious: 16,
  currentFrame: 8,
  isFrameInCframe: 1,
  framePrevious: 48,
  frameEntry: 68,
  frameBytes: 69,
  framePosition: 56,
  codeInstructions: 184,
  codeFirstLine: 72,
  codeLines: 136,
  codeName: 128,
  codeFilename: 112,
};

const PYTHON_3_12: Layout = {
  ...PYTHON_3_11,
  style: STYLE.entryFrame,
  firstThread: 72,
  threadId: 136,
  cframePrevious: 0,
  currentFrame: 0,
  framePrevious: 8,
  frameCode: 0,
  frameEntry: 70,
  frameBytes: 71,
  codeInstructions: 192,
  codeFirstLine: 68,
  asciiData: 40,
  compactData: 56,
};

/** These were taken by `offsetof` from each version's headers. */
const FIXED_LAYOUTS: Record<number, Layout | undefined> = {
  9: PYTHON_3_9,
  10: PYTHON_3_10,
  11: PYTHON_3_11,
  12: PYTHON_3_12,
};

const DEBUG_COOKIE = 'xdebugpy';
const DEBUG_OFFSETS_BYTES = 2048;
/** Each group that is sought has at most this many words that matter. */
const GROUP_BYTES = 80;
/** `interp` in a thread's state, and `PID_MAX_LIMIT` in Linux. */
const [THREAD_INTERPRETER, MAX_THREAD_ID] = [16, 2 ** 22];

/**
 * The groups of `_Py_DebugOffsets`, in their order. The table has no names and each version adds to it, so a group is
 * known by how its fields lie beside each other. Its first word is the size of its structure.
 */
const GROUP_SHAPES: Record<
  'thread' | 'threadId' | 'frame' | 'code' | 'string',
  (word: (index: number) => number) => boolean
> = {
  // These are `prev`, `next` and `interp`.
  thread: (word) => word(1) === 0 && word(2) === 8 && word(3) === THREAD_INTERPRETER,
  // Later in the same group, `thread_id` and `native_thread_id` are a pair far from the fields around them.
  threadId: (word) => word(1) > word(0) + 32 && word(2) === word(1) + 8 && word(3) > word(2) + 32,
  // These are `previous`, `executable`, `instr_ptr`, `localsplus` and `owner`.
  frame: (word) => word(1) === 8 && word(2) === 0 && word(3) < word(5) && word(5) < word(4) && word(4) <= word(0),
  // These are `filename`, `name`, `qualname` and `linetable`.
  code: (word) => [2, 3, 4].every((index) => word(index) === word(index - 1) + 8) && word(4) < word(9),
  // These are `state`, `length` and `asciiobject_size`.
  string: (word) => word(2) > 0 && word(1) === word(2) + 16 && word(3) === word(2) + 24,
};

const unknownTable = (minor: number) => unsupported(`this build of Python 3.${minor} has an unknown table of offsets`);

/** From 3.13, `_PyRuntime` begins with a table of its own offsets. */
function statedLayout(minor: number, table: Buffer): Layout {
  const word = (at: number, index = 0) => readU64(table, at + 8 * index);
  let at = 72;
  const [thread, threadId, frame, code, string] = Object.values(GROUP_SHAPES).map((fits) => {
    for (at += 8; at + GROUP_BYTES <= table.length; at += 8) if (fits((index) => word(at, index))) return at;
    throw unknownTable(minor);
  });
  const isFreeThreaded = word(16) !== 0;
  const layout = {
    ...PYTHON_3_12,
    firstInterpreterAddress: word(40),
    nextInterpreter: word(64),
    firstThread: word(72),
    nextThread: word(thread, 2),
    threadId: word(threadId, 1),
    threadCframe: 0,
    currentFrame: word(thread, 4),
    isFrameInCframe: 0,
    framePrevious: word(frame, 1),
    frameCode: word(frame, 2),
    frameEntry: word(frame, 5),
    frameBytes: word(frame, 5) + 1,
    framePosition: word(frame, 3),
    codeInstructions: word(code, 9),
    codeFirstLine: word(code, 5),
    codeLines: word(code, 4),
    // Each follows the header that every object has.
    bytesLength: word(string, 2),
    bytesData: word(string, 2) + 16,
    codeName: word(code, 3),
    codeFilename: word(code, 1),
    stringLength: word(string, 2),
    stringKindBit: isFreeThreaded && minor >= 14 ? 8 : 2,
    asciiData: word(string, 3),
    compactData: word(string, 3) + 16,
  };
  const isSound =
    table.toString('latin1', 0, 8) === DEBUG_COOKIE &&
    Math.max(layout.framePrevious + 8, layout.frameCode + 8, layout.framePosition + 8) <= layout.frameBytes &&
    Math.max(layout.codeFirstLine, layout.codeFilename) < layout.codeName &&
    Math.max(layout.frameBytes, layout.codeName + 8) <= MAX_FRAME_BYTES &&
    Object.values(layout).every((offset) => offset < 2 ** 20);
  if (!isSound) throw unknownTable(minor);
  return layout;
}

export function unsupported(reason: string): UnsupportedRuntime {
  return new UnsupportedRuntime(
    `${reason}, so it keeps its native frames; stackprobe reads CPython 3.${FIRST_MINOR} to 3.${LAST_TESTED_MINOR}`,
  );
}

export function layoutOf(minor: number | undefined, memory: ByteSource, runtimeAddress: number): Layout {
  if (minor === undefined) throw unsupported(`this Python is older than 3.${FIRST_MINOR}`);
  if (minor < FIRST_MINOR) throw unsupported(`this is Python 3.${minor}`);
  const layout = FIXED_LAYOUTS[minor] ?? statedLayout(minor, memory.read(runtimeAddress, DEBUG_OFFSETS_BYTES));
  return { ...layout, minor, firstInterpreterAddress: runtimeAddress + layout.firstInterpreterAddress };
}

/** Returns false until the process has a thread. An untested version's layout must describe that thread. */
export function hasStarted(layout: Layout, memory: ByteSource): boolean {
  const word = (address: number) => readU64(memory.read(address, 8));
  const interpreter = word(layout.firstInterpreterAddress);
  if (interpreter === 0 || layout.minor <= LAST_TESTED_MINOR) return interpreter !== 0;
  const thread = word(interpreter + layout.firstThread);
  const [handle, id] = [0, 8].map((offset) => thread && word(thread + layout.threadId + offset));
  if (handle === 0) return false;
  if (word(thread + THREAD_INTERPRETER) !== interpreter || handle <= MAX_THREAD_ID || id > MAX_THREAD_ID) {
    throw unknownTable(layout.minor);
  }
  return true;
}
