import { NumberRows } from '../base/number-rows.js';
import { CallTree } from './call-tree.js';
import { copyStacks, type Places } from './copy-tree.js';
import { ALL_DETAIL, type Detail } from './detail.js';
import type { ProcessLabels } from './frames.js';
import { processRoots } from './process-roots.js';
import type { CapturedProfile } from './profile.js';
import { TIME, Times } from './times.js';
import type { Wakes } from './wakes.js';

/** The columns: the start of a slot of time, a stack, its process's node, the thread if it is known, and the amounts. */
export const SAMPLE = { atMs: 0, node: 1, owner: 2, thread: 3, weight: 4, events: 5 } as const;

/** What fell on the stacks of a tree, and when. One stack may have many rows. */
export class Samples extends NumberRows {
  total = 0;

  /** A `slotMs` of 0 says that the rows have no times. */
  constructor(
    readonly slotMs: number,
    expectedRows?: number,
  ) {
    super(Object.keys(SAMPLE).length, expectedRows);
  }

  note(atMs: number, node: number, owner: number, thread: number, weight: number, events: number): void {
    const row = this.add();
    this.set(row, SAMPLE.atMs, atMs);
    this.set(row, SAMPLE.node, node);
    this.set(row, SAMPLE.owner, owner);
    this.set(row, SAMPLE.thread, thread);
    this.set(row, SAMPLE.weight, weight);
    this.set(row, SAMPLE.events, events);
    this.total += weight;
  }
}

/** Everything that a profile says beside its stacks. */
export type Facts = Omit<CapturedProfile, 'tree' | 'times' | 'wakes'>;

/** What was measured of one kind in one period, as weights over a tree that the whole window shares. */
export interface Aggregation extends Facts {
  /** It has no weights of its own. It may go on growing, but no node of it ever changes. */
  window: CallTree;
  samples: Samples;
  /** The number of distinct nodes that have samples. */
  stacks: number;
  /** The processes, by their nodes. */
  owners: Map<number, ProcessLabels>;
  /** Its wakers' stacks are in `window` too. */
  wakes?: Wakes;
  /** Says that the window is closed, so that later aggregations may begin a new tree. */
  onWindowClosed?(): void;
  /** What OpenTelemetry knows a frame's executable file by. It is not stored. */
  htlHashOf?(module: string, buildId?: string): string | undefined;
}

/** A window closes early once its tree has this many nodes. Only a host with tens of busy cores fills one. */
const FULL_NODES = 2_000_000;

export const isWindowFull = ({ window }: Aggregation): boolean => window.size > FULL_NODES;

/** Sums the weights by the node of their process, which is the root for those that have none. */
export function weightsByOwner({ samples }: Aggregation, isIdle?: (node: number) => boolean) {
  const byOwner = new Map<number, { weight: number; idle: number }>();
  for (let row = 0; row < samples.count; row++) {
    const owner = samples.get(row, SAMPLE.owner);
    const weight = samples.get(row, SAMPLE.weight);
    if (!byOwner.has(owner)) byOwner.set(owner, { weight: 0, idle: 0 });
    const sums = byOwner.get(owner) as { weight: number; idle: number };
    sums.weight += weight;
    if (isIdle?.(samples.get(row, SAMPLE.node))) sums.idle += weight;
  }
  return byOwner;
}

/** Takes over a profile's tree, to which it may add the wakers' stacks. */
export function aggregationOf({ tree, times, wakes, ...facts }: CapturedProfile): Aggregation {
  const owners = processRoots({ tree, processes: facts.processes });
  const ownerOf = new Int32Array(tree.size);
  for (const node of owners.keys()) ownerOf[node] = node;
  tree.handDown(ownerOf);
  const samples = new Samples(times?.slotMs ?? 0);
  const isNoted = new Uint8Array(tree.size);
  let stacks = 0;
  const note = (atMs: number, node: number, thread: number, weight: number) => {
    samples.note(atMs, node, ownerOf[node], thread, weight, isNoted[node] ? 0 : tree.eventsOf(node));
    stacks += 1 - isNoted[node];
    isNoted[node] = 1;
  };
  for (let row = 0; times && row < times.count; row++)
    note(
      times.get(row, TIME.atMs),
      times.get(row, TIME.node),
      times.get(row, TIME.thread),
      times.get(row, TIME.weight),
    );
  for (let node = 1; !times && node < tree.size; node++)
    if (tree.selfOf(node) !== 0 || tree.eventsOf(node) !== 0) note(0, node, 0, tree.selfOf(node));
  return {
    ...facts,
    window: tree,
    samples,
    stacks,
    owners,
    wakes: wakes?.withWakers(tree, copyStacks(wakes.wakers, tree)),
  };
}

/** Adds an aggregation's stacks to a tree. `placeOf` may be shared by the aggregations of one window. */
export function profileOf(
  { window, samples, stacks, owners, wakes, onWindowClosed, htlHashOf, ...facts }: Aggregation,
  detail: Detail = ALL_DETAIL,
  tree = new CallTree(),
  placeOf: Places = copyStacks(window, tree),
): CapturedProfile {
  const times = detail.times && samples.slotMs > 0 ? new Times(samples.slotMs) : undefined;
  for (let row = 0; row < samples.count; row++) {
    const node = placeOf(samples.get(row, SAMPLE.node));
    const weight = samples.get(row, SAMPLE.weight);
    tree.add(node, weight, samples.get(row, SAMPLE.events));
    if (weight > 0) times?.note(samples.get(row, SAMPLE.atMs), node, samples.get(row, SAMPLE.thread), weight);
  }
  if (!detail.wakes || !wakes) return { ...facts, tree, times, wakes: undefined };
  const wakers = new CallTree();
  return { ...facts, tree, times, wakes: wakes.withWakers(wakers, copyStacks(window, wakers)).moved(placeOf) };
}
