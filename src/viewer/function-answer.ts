import { filtered } from '../analysis/filter.js';
import {
  framesOfFunction,
  functionMatcher,
  linesOf,
  neighboursOf,
  type Share,
  stacksHolding,
  withoutLine,
} from '../analysis/neighbours.js';
import { isRuntimeWork } from '../analysis/runtime-work.js';
import { chargedNames, focused, shaped } from '../analysis/shape.js';
import { WAITING, waitedUs, wakersWork } from '../analysis/wakers.js';
import { type CallTree, ROOT } from '../profile/call-tree.js';
import { KINDS } from '../profile/kinds.js';
import { ownersOf } from '../profile/process-roots.js';
import type { Profile } from '../profile/profile.js';
import { WAKE } from '../profile/wakes.js';
import type { Source } from './answers.js';
import { type Answers, MAX_FUNCTION_ROWS, type Work } from './api.js';
import type { Query } from './query.js';

const MAX_ROWS = MAX_FUNCTION_ROWS + 1;

const heaviest = <T extends Share>(sums: Map<string, T>): T[] =>
  [...sums.values()].sort((a, b) => b.weight - a.weight).slice(0, MAX_ROWS);

function workIn(tree: CallTree, own?: string[]): Work[] {
  const nameOf = chargedNames(tree, own);
  const [tops, leaves] = [new Int32Array(tree.size), new Int32Array(tree.size)];
  const sums = new Map<string, Work>();
  for (let node = 1; node < tree.size; node++) {
    tops[node] = tree.parentOf(node) === ROOT ? node : tops[tree.parentOf(node)];
    leaves[node] = tree.rowOf(node).kind === 'kernel' ? leaves[tree.parentOf(node)] : node;
    if (tree.selfOf(node) === 0) continue;
    const work = {
      isWaiting: tree.nameOf(tops[node]) === WAITING,
      name: nameOf(node),
      leaf: tree.nameOf(leaves[node]),
      weight: 0,
    };
    const key = `${work.isWaiting};${work.name};${work.leaf}`;
    sums.set(key, { ...work, weight: (sums.get(key)?.weight ?? 0) + tree.selfOf(node) });
  }
  return heaviest(sums);
}

/** Who ended the long waits that are in a function, or that it ended, and what those threads did meanwhile. */
async function wakersOf(
  source: Source,
  query: Query,
  waits: Profile,
  all: Profile,
  name: string,
): Promise<{ wakers?: Share[]; work?: Work[] }> {
  const { wakes } = waits;
  if (!wakes) return {};
  const { own } = query.shape();
  const [inWait, inWaker] = [waits.tree, wakes.wakers].map((tree) => stacksHolding(tree, framesOfFunction(tree, name)));
  const rows = Array.from({ length: wakes.count }, (_, row) => row);
  const waiting = rows.filter((row) => inWait[wakes.get(row, WAKE.node)]);
  const chosen = new Set(waiting.length > 0 ? waiting : rows.filter((row) => inWaker[wakes.get(row, WAKE.waker)]));
  const [ownerOf, nameOf] = [
    ownersOf({ tree: wakes.wakers, processes: wakes.processes }),
    chargedNames(wakes.wakers, own),
  ];
  const sums = new Map<string, Share>();
  for (const row of chosen) {
    const [owner, text] = [ownerOf(wakes.get(row, WAKE.waker)), nameOf(wakes.get(row, WAKE.waker))];
    const key = owner ? `[${owner.pid}]${owner.comm}: ${text}` : text;
    sums.set(key, { name: key, weight: (sums.get(key)?.weight ?? 0) + waitedUs(waits, row) });
  }
  const hasThreads = [...chosen].some((row) => wakes.get(row, WAKE.wakerThread) !== 0);
  const onCpu =
    hasThreads && (await source.kinds()).includes('oncpu')
      ? await source.read('oncpu', query.range(''), {}, { times: true, isOptional: true })
      : undefined;
  return {
    wakers: heaviest(sums),
    work: workIn(
      wakersWork(waits, (row) => chosen.has(row), onCpu, all),
      own,
    ),
  };
}

/** Gives all that a page says of one chosen function. */
export async function functionAnswer(source: Source, query: Query): Promise<Answers['function']> {
  const [kind, shape, name = ''] = [query.kind(), query.shape(), query.get('function')];
  const { countsWaits } = KINDS[kind];
  const detail = {
    places: shape.lines || functionMatcher(withoutLine(name)),
    wakes: countsWaits,
    isOptional: !shape.wakers,
  };
  // A waker may be in a process that the filter leaves out.
  const all = await source.read(kind, query.range(''), countsWaits ? {} : query.filter(), detail);
  const profile = countsWaits ? filtered(all, query.filter()) : all;
  // Own frames have no callees to show, but only they have a runtime's work by its name.
  const { tree } = shaped(profile, {
    ...shape,
    frames: shape.frames === 'own' && !isRuntimeWork(name) ? 'user' : shape.frames,
  });
  const { callers, callees, ...weights } = neighboursOf(tree, name);
  const stacks = shape.focus && !shape.wakers ? focused(profile, withoutLine(shape.focus)) : profile;
  return {
    ...weights,
    wholeTotal: neighboursOf(stacks.tree, withoutLine(name)).total,
    callers: callers.slice(0, MAX_ROWS),
    callees: callees.slice(0, MAX_ROWS),
    lines: linesOf(stacks.tree, name).slice(0, MAX_ROWS),
    ...(await wakersOf(source, query, stacks, all, withoutLine(name))),
  };
}
