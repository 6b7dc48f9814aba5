// What `node --cpu-prof` and Chrome write: `Profiler.Profile` of the DevTools protocol.
import { unescape as unescapeUrl } from 'node:querystring';
import * as v from 'valibot';
import { FormatError } from '../../base/errors.js';
import { CallTree, ROOT } from '../../profile/call-tree.js';
import type { FunctionRow } from '../../profile/frames.js';
import type { Profile } from '../../profile/profile.js';
import { addToNode, childOf, frameOf, profileOf, type Source, timeKindOf } from './adapter.js';

const CallFrame = v.object({
  functionName: v.string(),
  url: v.optional(v.string(), ''),
  lineNumber: v.optional(v.number(), 0),
  columnNumber: v.optional(v.number(), 0),
});
const Node = v.object({
  id: v.number(),
  callFrame: CallFrame,
  hitCount: v.optional(v.pipe(v.number(), v.minValue(0)), 0),
  children: v.optional(v.array(v.number()), []),
  parent: v.optional(v.number()),
});
export const CpuProfile = v.object({
  nodes: v.array(Node),
  startTime: v.number(),
  endTime: v.number(),
  samples: v.optional(v.array(v.number()), []),
  timeDeltas: v.optional(v.array(v.number()), []),
});
type Input = v.InferOutput<typeof CpuProfile>;

const OlderNode = v.object({
  ...CallFrame.entries,
  id: v.number(),
  hitCount: Node.entries.hitCount,
  children: v.optional(v.array(v.unknown()), []),
});
/** Before 2017 the nodes were nested, lines counted from 1, and the start and the end were in seconds. */
export const OlderCpuProfile = v.object({
  head: OlderNode,
  startTime: v.number(),
  endTime: v.number(),
  samples: v.optional(v.array(v.number()), []),
  timestamps: v.optional(v.array(v.number()), []),
});

export function fromOlderForm({ head, timestamps, ...rest }: v.InferOutput<typeof OlderCpuProfile>): Input {
  const pending: [v.InferOutput<typeof OlderNode>, number?][] = [[head]];
  const nodes: Input['nodes'] = [];
  for (const [{ id, hitCount, children, lineNumber, columnNumber, ...names }, parent] of pending) {
    const callFrame = { ...names, lineNumber: lineNumber - 1, columnNumber: columnNumber - 1 };
    nodes.push({ id, hitCount, parent, callFrame, children: [] });
    for (const child of children) {
      const { success, output } = v.safeParse(OlderNode, child);
      if (!success) throw new FormatError(`it seems to be a .cpuprofile, but a child of node ${id} is wrong`);
      pending.push([output, id]);
    }
  }
  const timeDeltas = timestamps.map((time, index) => time - (timestamps[index - 1] ?? time));
  return { nodes, samples: rest.samples, timeDeltas, startTime: rest.startTime * 1e6, endTime: rest.endTime * 1e6 };
}

function rowOf({ functionName, url, lineNumber, columnNumber }: v.InferOutput<typeof CallFrame>): FunctionRow {
  const name = functionName || `(anonymous:${lineNumber + 1}:${columnNumber + 1})`;
  const file = url.startsWith('file://') ? unescapeUrl(url.slice('file://'.length)) : url;
  return file ? { kind: 'javascript', name, file } : { kind: 'native', name };
}

/** Gives each id's node. Those that no root leads to have none. */
function placesOf({ nodes }: Input, tree: CallTree): Map<number, number> {
  const parents = new Map(nodes.flatMap(({ id, children }) => children.map((child) => [child, id] as const)));
  const children = new Map<number | undefined, Input['nodes']>();
  for (const node of nodes) {
    const parent = node.parent ?? parents.get(node.id);
    children
      .set(parent, children.get(parent) ?? [])
      .get(parent)
      ?.push(node);
  }
  const places = new Map<number, number>();
  const add = (parentId: number | undefined, parent: number) => {
    for (const { id, callFrame } of children.get(parentId) ?? []) {
      if (places.has(id)) throw new FormatError(`two of its nodes have the id ${id}`);
      const isRoot = parentId === undefined && callFrame.functionName === '(root)';
      places.set(id, isRoot ? ROOT : childOf(tree, parent, frameOf(tree, rowOf(callFrame))));
    }
  };
  add(undefined, ROOT);
  for (const [id, place] of places) add(id, place);
  return places;
}

/** Each is a node's id, microseconds and a count. */
function* weightsOf({ nodes, samples, timeDeltas, startTime, endTime }: Input): Generator<[number, number, number]> {
  if (timeDeltas.length > 0 && timeDeltas.length !== samples.length)
    throw new FormatError(`it has ${samples.length} samples and ${timeDeltas.length} times`);
  const count = samples.length || nodes.reduce((sum, { hitCount }) => sum + hitCount, 0);
  const mean = Math.max(0, endTime - startTime) / (count || 1);
  if (samples.length === 0)
    yield* nodes.map(({ id, hitCount }): [number, number, number] => [id, hitCount * mean, hitCount]);
  // The first gap is the profiler's own start, and a sample may be stamped before the one that it follows.
  let owed = 0;
  for (const [index, id] of samples.entries()) {
    owed += index === 0 ? mean : (timeDeltas[index] ?? mean);
    yield [id, Math.max(0, owed), 1];
    owed = Math.min(0, owed);
  }
}

/** Time in `(idle)` is left out. */
export function readCpuProfile(input: Input, source: Source): Profile {
  const tree = new CallTree();
  const places = placesOf(input, tree);
  let samples = 0;
  for (const [id, weight, count] of weightsOf(input)) {
    const node = places.get(id);
    if (node === undefined) throw new FormatError(`a sample is in node ${id}, which is missing or has no root`);
    if (count === 0 || tree.nameOf(node) === '(idle)') continue;
    addToNode(tree, node, Math.round(weight), count);
    samples += count;
  }
  return profileOf(tree, timeKindOf(source), samples);
}
