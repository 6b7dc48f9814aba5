// Finds the tasks of asyncio; see CPython's Modules/_asynciomodule.c. Up to 3.13 they are in a WeakSet of that module,
// and from 3.14 each thread has a list of them.
import { readU64 } from '../../base/byte-cursor.js';
import { PagedSource } from '../../base/byte-source.js';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import type { ElfFile } from '../../binary/elf/elf-file.js';
import { UnsupportedRuntime } from '../runtime.js';
import { pickTasks } from '../task-sampling.js';
import type { Layout } from './layout.js';
import type { PythonObjects } from './objects.js';

const [FIRST_MINOR, FIRST_MINOR_WITH_LISTS, LAST_MINOR] = [11, 14, 15];
/** The indexes of `task_coro`, `task_node` and a thread's `asyncio_tasks_head` in `Py_AsyncioModuleDebugOffsets`. */
const STATED = { coroutine: 5, node: 6, head: 12, words: 13 };
/** `sys.modules` is this far into an interpreter's state at most. */
const MAX_MODULES_OFFSET = 8192;
const SET = { used: 8, mask: 16, table: 24, entryBytes: 16 };
const MAX_SET_SLOTS = 2 ** 26;
/** A set that has been emptied keeps its size, so a look reads only this many of its slots for each task that it wants. */
const MAX_SLOTS_PER_TASK = 16;
const MAX_INTERPRETERS = 64;
const MAX_THREADS = 4096;
const MAX_LISTED_TASKS = 2 ** 20;

/** These are the offsets of a task's coroutine, of its place in a list, and of a thread's list. */
export type TaskOffsets = Record<'coroutine' | 'node' | 'head', number>;

export interface Asyncio {
  layout: Layout;
  offsets: TaskOffsets;
  /** It is the address of the WeakSet's own set, or 0 where there are lists. */
  taskSet: number;
}

export interface PickedTasks {
  tasks: number[];
  /** The number of tasks that each stands for. */
  share: number;
  /** The number of links that had to be followed, as a list cannot be sampled without going through it. */
  links: number;
}

/** From 3.14, the file that holds asyncio's C code states these itself. */
export function statedTaskOffsets(elf: ElfFile): TaskOffsets | undefined {
  const section = elf.section('.AsyncioDebug');
  if (!section || section.size < 8 * STATED.words) return undefined;
  const bytes = elf.contentsOf(section);
  const word = (index: number) => readU64(bytes, 8 * index);
  return { coroutine: word(STATED.coroutine), node: word(STATED.node), head: word(STATED.head) };
}

/** The newest interpreter comes first, and the main one last. */
function mainInterpreter(objects: PythonObjects): number {
  const { firstInterpreterAddress, nextInterpreter } = objects.layout;
  let interpreter = objects.word(firstInterpreterAddress);
  for (let count = 0; count < MAX_INTERPRETERS && objects.word(interpreter + nextInterpreter) !== 0; count++)
    interpreter = objects.word(interpreter + nextInterpreter);
  return interpreter;
}

/** `sys.modules` is at another offset in each version, so it is known by what it holds. */
function asyncioModule(objects: PythonObjects): number | undefined {
  const state = objects.memory.read(mainInterpreter(objects), MAX_MODULES_OFFSET);
  for (let at = 0; at < state.length; at += 8) {
    const dict = readU64(state, at);
    const isModules = () => objects.typeNameOf(dict) === 'dict' && objects.valueIn(dict, 'sys') !== 0;
    if (dict > 2 ** 16 && dict % 8 === 0 && unlessMalformed(isModules))
      return objects.valueIn(dict, '_asyncio') || undefined;
  }
  return undefined;
}

/** Gives nothing until the process has imported asyncio. */
export function findAsyncio(objects: PythonObjects, stated: TaskOffsets | undefined): Asyncio | undefined {
  const { layout, headerBytes } = objects;
  const { minor } = layout;
  const module = asyncioModule(objects);
  if (!module) return undefined;
  if (minor < FIRST_MINOR || minor > LAST_MINOR)
    throw new UnsupportedRuntime(`it is Python 3.${minor}, and 3.${FIRST_MINOR} to 3.${LAST_MINOR} are read`);
  if (minor >= FIRST_MINOR_WITH_LISTS) return stated && { layout, offsets: stated, taskSet: 0 };
  const weakSet = objects.valueIn(objects.field(module, 0), minor === 11 ? '_all_tasks' : '_scheduled_tasks');
  const taskSet = objects.firstAttributeOf(weakSet);
  const offsets = { coroutine: headerBytes + (minor === 13 ? 104 : 120), node: 0, head: 0 };
  return objects.typeNameOf(taskSet) === 'set' ? { layout, offsets, taskSet } : undefined;
}

function pickFromSet(objects: PythonObjects, taskSet: number, most: number): PickedTasks {
  const [used, mask, table] = [SET.used, SET.mask, SET.table].map((offset) => objects.field(taskSet, offset));
  if (mask >= MAX_SET_SLOTS) throw new FormatError(`its set of tasks has over ${MAX_SET_SLOTS} slots`);
  const { indexes, share } = pickTasks(mask + 1, Math.ceil(most * Math.min((mask + 1) / used, MAX_SLOTS_PER_TASK)));
  const references = indexes.map((index) => objects.word(table + SET.entryBytes * index)).filter(Boolean);
  // A slot that has been vacated holds a stand-in, and a weak reference's first field is its object.
  const taskOf = (reference: number) =>
    /^weakref/.test(objects.typeNameOf(reference)) ? objects.field(reference, 0) : 0;
  return { tasks: references.flatMap((reference) => unlessMalformed(() => taskOf(reference)) || []), share, links: 0 };
}

/**
 * New tasks join a list at its end. If a task leaves while the list is being followed, its link leads nowhere, and the
 * rest is followed backward from that end.
 */
function addListed(nodes: Set<number>, memory: PagedSource, head: number): void {
  const [NEXT, PREVIOUS] = [0, 8];
  for (const [link, back] of [
    [NEXT, PREVIOUS],
    [PREVIOUS, NEXT],
  ]) {
    let node = memory.word(head + link);
    while (node !== 0 && node !== head && !nodes.has(node) && unlessMalformed(() => memory.word(node + back))) {
      if (nodes.add(node).size > MAX_LISTED_TASKS) throw new FormatError(`it has over ${MAX_LISTED_TASKS} tasks`);
      node = memory.word(node + link);
    }
    if (node === head) return;
  }
}

function pickFromLists(objects: PythonObjects, offsets: TaskOffsets, most: number): PickedTasks {
  const { firstThread, nextThread } = objects.layout;
  const [nodes, pages] = [new Set<number>(), new PagedSource(objects.source, 4096, 256)];
  let thread = objects.word(mainInterpreter(objects) + firstThread);
  for (let count = 0; thread !== 0 && count < MAX_THREADS; count++, thread = objects.word(thread + nextThread))
    addListed(nodes, pages, thread + offsets.head);
  const [all, { indexes, share }] = [[...nodes], pickTasks(nodes.size, most)];
  return { tasks: indexes.map((index) => all[index] - offsets.node), share, links: all.length };
}

/** Picks about `most` tasks at random, however many there are. */
export function pickAsyncioTasks(objects: PythonObjects, { taskSet, offsets }: Asyncio, most: number): PickedTasks {
  return taskSet ? pickFromSet(objects, taskSet, most) : pickFromLists(objects, offsets, most);
}
