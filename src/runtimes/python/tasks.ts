// Reads the stacks of suspended asyncio tasks while their process runs on. A task's coroutine leads, through what it
// awaits, to each of its frames; see `_PyGen_yf` in CPython's Objects/genobject.c.
import { readU64 } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { unlessMalformed } from '../../base/errors.js';
import { type CodeMap, forEachFrameAt } from '../../profile/code-map.js';
import type { NamedFrame, SuspendedTasks, TaskSample } from '../task-sampling.js';
import { PythonObjects } from './objects.js';
import { pythonCodeAt } from './python-code.js';
import { type Asyncio, pickAsyncioTasks } from './task-lists.js';

const GENERATOR = /^(coroutine|generator|async_generator)$/;
/** Each of these has what it wraps as its first field. */
const WRAPPER = /^(coroutine_wrapper|async_generator_a(send|throw)|anext_awaitable)$/;
/** These are offsets in a `_PyInterpreterFrame`. Up to 3.13 the top of its stack is an index, and then an address. */
const FRAME = { stackTop: 64, locals: 72 };
/** A generator's `frame_state` lies this far before its frame. */
const STATE_BEFORE_FRAME = 5;
/** The states of a generator that is suspended, by version. From 3.13, the first of them awaits nothing. */
const SUSPENDED: Record<number, number[]> = { 11: [-1], 12: [-1], 13: [-2, -1], 14: [-2, -1], 15: [1, 2, 3] };
/** Before that, the `RESUME` that follows an `await` or a `yield from` has at least this argument. */
const RESUMES_AWAIT = 2;
const MAX_DEPTH = 256;

/** Each link is a code object's address and a position in it, outermost first. */
interface Chain {
  links: [code: number, position: number][];
  /** It is the future that the task is waiting for. */
  waiter: number;
}

/** From 3.14, the low bits of a reference are a tag. */
const untagged = (reference: number): number => reference - (reference % 4);

/** Gives nothing unless the generator is suspended. */
function readGenerator(objects: PythonObjects, generator: number) {
  const { layout, memory, headerBytes } = objects;
  const { minor } = layout;
  const address = generator + headerBytes + (minor === 11 ? 64 : 56);
  const bytes = memory.read(address - STATE_BEFORE_FRAME, STATE_BEFORE_FRAME + FRAME.locals);
  const [state, frame] = [SUSPENDED[minor].indexOf(bytes.readInt8(0)), bytes.subarray(STATE_BEFORE_FRAME)];
  if (state < 0) return undefined;
  const [code, instruction] = [untagged(readU64(frame, layout.frameCode)), readU64(frame, layout.framePosition)];
  const awaits = minor >= 13 ? state > 0 : memory.read(instruction + 3, 1)[0] >= RESUMES_AWAIT;
  const top =
    minor >= 14 ? readU64(frame, FRAME.stackTop) : address + FRAME.locals + 8 * frame.readInt32LE(FRAME.stackTop);
  // From 3.15, an index lies on top of what is awaited.
  const awaited = awaits ? untagged(objects.word(top - (minor >= 15 ? 16 : 8))) : 0;
  return { code, position: (instruction - code - layout.codeInstructions) / 2, awaited };
}

/** It has no links if one of its generators is running. */
function chainOf(objects: PythonObjects, { offsets }: Asyncio, task: number): Chain {
  // `task_fut_waiter` comes just before `task_coro`.
  const fields = objects.memory.read(task + offsets.coroutine - 8, 16);
  const chain: Chain = { links: [], waiter: readU64(fields) };
  for (let [object, depth] = [chain.waiter && readU64(fields, 8), 0]; object !== 0 && depth < MAX_DEPTH; depth++) {
    const type = objects.typeNameOf(object);
    if (!GENERATOR.test(type)) {
      object = WRAPPER.test(type) ? objects.field(object, 0) : 0;
      continue;
    }
    const frame = readGenerator(objects, object);
    if (!frame) return { ...chain, links: [] };
    chain.links.push([frame.code, frame.position]);
    object = frame.awaited;
  }
  return chain;
}

function reasonOf(objects: PythonObjects, waiter: number): string {
  if (objects.isInstance(waiter, '_asyncio.Task')) return 'await task';
  return objects.typeNameOf(waiter) === '_GatheringFuture' ? 'await gather' : 'await future';
}

export function sampleAsyncioTasks(asyncio: Asyncio, memory: ByteSource, most: number): TaskSample {
  const objects = new PythonObjects(asyncio.layout, memory);
  const codes = new Map<number, CodeMap>();
  const framesOf = ({ links }: Chain): NamedFrame[] => {
    const frames: NamedFrame[] = [];
    for (const [address, position] of links) {
      const code = codes.get(address) ?? pythonCodeAt(asyncio.layout, memory, address).code;
      codes.set(address, code);
      forEachFrameAt(code, Math.max(-1, position), (row, line) => frames.push({ row, line }));
    }
    return frames;
  };
  const { tasks, share, links } = pickAsyncioTasks(objects, asyncio, most);
  const found = new Map<string, SuspendedTasks>();
  const add = (task: number) => {
    objects.readAfresh();
    const chain = objects.isInstance(task, '_asyncio.Task') ? chainOf(objects, asyncio, task) : undefined;
    // A task that waits for no future is running, is about to, or is done.
    if (!chain?.waiter) return;
    const [reason, frames] = [reasonOf(objects, chain.waiter), unlessMalformed(() => framesOf(chain))];
    // A stack counts only if it is still the same once its names have been read.
    objects.readAfresh();
    const again = unlessMalformed(() => chainOf(objects, asyncio, task));
    const isStill = frames && again?.waiter === chain.waiter && again.links.join() === chain.links.join();
    const key = isStill ? reason + chain.links.join() : reason;
    found.set(key, { reason, frames: isStill ? frames : [], count: (found.get(key)?.count ?? 0) + share });
  };
  for (const task of tasks) unlessMalformed(() => add(task));
  return { suspended: [...found.values()], links };
}
