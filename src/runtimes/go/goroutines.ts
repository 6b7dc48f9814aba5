// Reads the stacks of waiting goroutines while their process runs on; see `g` in Go's src/runtime/runtime2.go.
import { readI32, readU64 } from '../../base/byte-cursor.js';
import { type ByteSource, PagedSource } from '../../base/byte-source.js';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import type { RuntimeTarget } from '../runtime.js';
import { pickTasks, type SuspendedTasks } from '../task-sampling.js';
import { type GoProgram, stackOf } from './go-program.js';

const G = { stackEnd: 8, thread: 48, sp: 56, pc: 64, self: 72 };
/** Go 1.23 added `syscallbp`, and 1.25 took `ret` out of `gobuf`. */
const layoutOf = (minor: number) => ({ fp: minor >= 25 ? 96 : 104, status: minor === 23 || minor === 24 ? 152 : 144 });
const REASON_AFTER_STATUS = 32;
const [WAITING, SCANNING] = [4, 0x1000];
const MAX_GOROUTINES = 2 ** 26;
const MAX_STACK_BYTES = 64 << 10;
const MAX_DEPTH = 256;

/** Follows the frame pointers through a copy of the top of a stack. */
function returnsIn(stack: Buffer, start: number, pc: number, firstFp: number, root: number): number[] {
  const returns = [pc];
  for (let at = firstFp - start; at >= 0 && at + 16 <= stack.length && returns.length < MAX_DEPTH; ) {
    returns.push(readU64(stack, at + 8));
    const next = readU64(stack, at) - start;
    if (returns.at(-1) === root || next <= at) break;
    at = next;
  }
  return returns;
}

/** The stacks of one look, by their reasons and return addresses. Those that did not hold still have only their reason. */
type Stacks = Map<string, SuspendedTasks>;

/** Gives an entry of `known`, which it adds to, or nothing if the goroutine is not waiting. */
function readGoroutine(program: GoProgram, { memory, loadBias }: RuntimeTarget, address: number, known: Stacks) {
  const { fp, status } = layoutOf(program.minor);
  const readState = () => memory.read(address, status + REASON_AFTER_STATUS + 1);
  const isParked = (g: Buffer) => (readI32(g, status) & ~SCANNING) === WAITING && readU64(g, G.thread) === 0;
  const g = readState();
  if (readU64(g, G.self) !== address || !isParked(g)) return undefined;
  // On arm64, a frame's pointer is to the word below it.
  const start = readU64(g, G.sp) - 8;
  const stackBytes = readU64(g, G.stackEnd) - start;
  const walk = (source: ByteSource) => {
    const stack = source.read(start, Math.min(stackBytes, MAX_STACK_BYTES));
    return returnsIn(stack, start, readU64(g, G.pc), readU64(g, fp), loadBias + program.root);
  };
  const [first, reason] = [walk(memory), program.reasons[g[status + REASON_AFTER_STATUS]] || 'waiting'];
  const key = reason + first.join();
  // Many goroutines wait in the same place, and a read that was torn would not give just that stack.
  if (known.has(key)) return known.get(key);
  // Any other counts only if it is the same twice, and its goroutine has neither run nor been moved in between.
  const [after, second] = [readState(), walk(memory)];
  const isStill =
    isParked(after) &&
    [G.stackEnd, G.sp, G.pc, fp].every((field) => readU64(g, field) === readU64(after, field)) &&
    first.length === second.length &&
    first.every((pc, depth) => pc === second[depth]);
  const stack = isStill ? stackOf(program, loadBias, first) : undefined;
  const keptAs = stack ? key : reason;
  if (!known.has(keptAs)) known.set(keptAs, { offsets: [], isCut: true, ...stack, reason, count: 0 });
  return known.get(keptAs);
}

/** Looks at no more than `most` goroutines, however many there are. */
export function sampleGoroutines(program: GoProgram, target: RuntimeTarget, most: number): SuspendedTasks[] {
  const slice = target.memory.read(target.loadBias + program.goroutines, 16);
  const [array, count] = [readU64(slice), readU64(slice, 8)];
  if (count > MAX_GOROUTINES) throw new FormatError(`it has over ${MAX_GOROUTINES} goroutines`);
  const { indexes, share } = pickTasks(count, most);
  // Picks that lie far apart would each read a page for one word.
  const pointers = share > 64 ? target.memory : new PagedSource(target.memory, 4096);
  const found: Stacks = new Map();
  for (const index of indexes) {
    const waiting = unlessMalformed(() =>
      readGoroutine(program, target, readU64(pointers.read(array + 8 * index, 8)), found),
    );
    if (waiting) waiting.count += share;
  }
  return [...found.values()];
}
