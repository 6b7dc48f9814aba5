import { KeyTable } from '../base/hash-tables.js';
import { keepCompiledCodeOf } from '../base/v8-flags.js';
import { type Aggregation, SAMPLE, Samples } from '../profile/aggregation.js';
import { CallTree, ROOT } from '../profile/call-tree.js';
import type { FrameTable } from '../profile/frame-table.js';
import {
  LOST,
  type ProcessLabels,
  processFrames,
  RUNQUEUE,
  serviceFrame,
  TRUNCATED,
  threadFrame,
} from '../profile/frames.js';
import { KINDS, type KindName } from '../profile/kinds.js';
import { emptyAccounting, type Span } from '../profile/profile.js';
import type { LongWait, Sample, SampledProcess, Stack } from '../profile/sample.js';
import { UNNAMED_CAUSES } from '../profile/unnamed-causes.js';
import { WAKE, Wakes } from '../profile/wakes.js';
import { graft, type StackRoot, WholeStacks } from './grafter.js';

/**
 * Past this many long waits in one aggregation, a wait must last 100 ms to be kept, and twice that past each further
 * multiple.
 */
const MANY_LONG_WAITS = 50_000;
/** A graft goes by the whole stacks of this many earlier aggregations at least, and by all of its own window's. */
const MIN_HISTORY_AGGREGATIONS = 2;

interface Owner {
  node: number;
  labels: ProcessLabels;
  /** The process's roots by thread name, which is empty unless threads are told apart. */
  roots: Map<string, StackRoot>;
}

function count(causes: Record<string, number>, cause: string, amount: number): void {
  if (amount > 0) causes[cause] = (causes[cause] ?? 0) + amount;
}

/** Folds one aggregation's samples of one kind into its window's tree, under their Pods, containers and processes. */
class Histogram {
  private readonly tree: CallTree;
  private readonly samples: Samples;
  private readonly wakes: Wakes;
  private readonly accounting = emptyAccounting();
  private readonly unnamedFrames = new Float64Array(UNNAMED_CAUSES.length);
  /** The owners, by their process's id. */
  private readonly owners = new Map<number, Owner>();
  private readonly wakingOwners = new Set<Owner>();
  private readonly sampledOwners = new Set<Owner>();
  private readonly wakers = new Map<Stack | string, number>();
  /** The nodes that have samples. */
  private readonly stacks = new KeyTable(1);
  private readonly cuts = new Map<number, StackRoot>();
  /** These come in runs of four: a node, its process's node, and a weight and events that came with no time. */
  private readonly untimed: number[] = [];
  /** What rounding has left over, so that the total stays exact. It begins as a double, so the class keeps one layout. */
  private remainder = -0;

  constructor(
    private readonly kind: KindName,
    private readonly whole: WholeStacks,
    expectedRows: number,
  ) {
    this.tree = whole.tree;
    this.samples = new Samples(KINDS[kind].slotMs, expectedRows);
    this.wakes = new Wakes(this.tree);
  }

  add(sample: Sample): void {
    const { accounting, tree } = this;
    const weight = Math.max(0, Math.round(sample.weight + this.remainder));
    this.remainder += sample.weight - weight;
    accounting.samples += sample.events;
    if (weight === 0 && !sample.longWaits) return;

    if (sample.lost) count(accounting.lost, sample.lost, weight);
    if (sample.cut) count(accounting.cut, sample.cut, weight);
    if (sample.unnamed) count(accounting.unnamed, sample.unnamed, weight);
    if (sample.lacksLines) accounting.withoutLines = (accounting.withoutLines ?? 0) + weight;
    const owner = sample.process && this.ownerOf(sample.process);
    const root = owner && this.rootOf(owner, sample);
    const end = this.insert(sample, root);
    const node = sample.isInRunqueue ? tree.child(end, RUNQUEUE) : end;
    if (owner) this.sampledOwners.add(owner);
    if (root && sample.cut) this.cuts.set(node, root);
    else if (root && !sample.lost) this.whole.add(node, root);
    if (sample.longWaits) for (const wait of sample.longWaits) this.addWait(node, wait);
    if (weight === 0) return;

    const known = this.stacks.size;
    if (this.stacks.intern(node) === known) this.countFrames(sample);
    if (!sample.moments?.length) this.untimed.push(node, owner?.node ?? ROOT, weight, sample.events);
    else this.share(node, owner?.node ?? ROOT, sample.threadId ?? 0, weight, sample.events, sample.moments);
  }

  finish(span: Span, history: WholeStacks[]): Omit<Aggregation, 'host'> {
    const { kind, tree, samples, wakes, accounting, untimed } = this;
    const { slotMs, countsWaits } = KINDS[kind];
    const [firstMs, lastMs] = [span.fromMs, Math.max(span.fromMs, span.untilMs - 1)].map((timeMs) =>
      slotMs > 0 ? timeMs - (timeMs % slotMs) : 0,
    );
    const evenly = [firstMs, 1];
    for (let atMs = firstMs + 1000; slotMs > 0 && atMs <= span.untilMs; atMs += 1000) evenly.push(atMs, 1);
    for (let at = 0; at < untimed.length; at += 4)
      this.share(untimed[at], untimed[at + 1], 0, untimed[at + 2], untimed[at + 3], evenly);

    const grafted = graft(tree, this.cuts, history);
    const graftedByOwner = new Map<number, number>();
    for (let row = 0; row < samples.count; row++) {
      samples.set(row, SAMPLE.atMs, Math.min(lastMs, Math.max(firstMs, samples.get(row, SAMPLE.atMs))));
      const node = grafted.get(samples.get(row, SAMPLE.node));
      if (node === undefined) continue;
      samples.set(row, SAMPLE.node, node);
      const [owner, weight] = [samples.get(row, SAMPLE.owner), samples.get(row, SAMPLE.weight)];
      accounting.grafted += weight;
      graftedByOwner.set(owner, (graftedByOwner.get(owner) ?? 0) + weight);
    }
    for (let row = 0; row < wakes.count; row++)
      wakes.set(row, WAKE.node, grafted.get(wakes.get(row, WAKE.node)) ?? wakes.get(row, WAKE.node));
    for (const [index, frames] of this.unnamedFrames.entries()) {
      count(accounting.unnamedFramesByCause, UNNAMED_CAUSES[index], frames);
      accounting.unnamedFrames += frames;
    }
    // An exec that keeps the name gives two processes one node.
    const byNode = (some: Set<Owner>) => new Map([...some].map(({ node, labels }) => [node, labels]));
    const owners = byNode(this.sampledOwners);
    for (const [owner, weight] of graftedByOwner) {
      accounting.graftedByService ??= {};
      count(accounting.graftedByService, serviceFrame(owners.get(owner)?.service ?? ''), weight);
    }
    wakes.processes = [...byNode(this.wakingOwners).values()];
    return {
      ...{ kind, span, window: tree, samples, owners, accounting, buildIds: {} },
      stacks: this.stacks.size - 1,
      processes: [...owners.values()],
      wakes: countsWaits ? wakes : undefined,
    };
  }

  private ownerOf(process: SampledProcess): Owner {
    let owner = this.owners.get(process.id);
    if (!owner) {
      const { labels } = process;
      owner = { node: this.tree.path(processFrames(labels)), labels, roots: new Map() };
      this.owners.set(process.id, owner);
    }
    return owner;
  }

  private rootOf({ node, roots }: Owner, { process, thread = '', cut }: Stack): StackRoot {
    let root = roots.get(thread);
    if (!root) {
      root = { node: thread ? this.tree.child(node, threadFrame(thread)) : node, key: `${process?.id} ${thread}` };
      roots.set(thread, root);
    }
    if (cut === 'table_pending') root.wasEarly = true;
    return root;
  }

  private insert({ frames, lost, cut }: Stack, root: StackRoot | undefined): number {
    const { tree } = this;
    let node = root?.node ?? ROOT;
    if (lost || cut) node = tree.child(node, lost ? LOST : TRUNCATED);
    for (let depth = 0, { length } = frames; depth < length; depth++) node = tree.childById(node, frames[depth]);
    return node;
  }

  /** Shares a weight out over its moments, in whole numbers that add up to it. */
  private share(node: number, owner: number, thread: number, weight: number, events: number, moments: number[]): void {
    let all = 0;
    for (let at = 1; at < moments.length; at += 2) all += moments[at];
    for (let at = 0, soFar = 0, given = 0; at < moments.length; at += 2) {
      soFar += moments[at + 1];
      const part = Math.round(weight * (soFar / all)) - given;
      if (part > 0) this.samples.note(moments[at], node, owner, thread, part, given === 0 ? events : 0);
      given += part;
    }
  }

  private addWait(node: number, { fromMs, untilMs, threadId, wakerThreadId, waker }: LongWait): void {
    const { wakes } = this;
    const crowding = Math.floor(wakes.count / MANY_LONG_WAITS);
    if (crowding > 0 && untilMs - fromMs < 50 * 2 ** crowding) return;
    if (!this.wakers.has(waker)) this.wakers.set(waker, this.insertWaker(waker));
    wakes.addAll([fromMs, untilMs, node, this.wakers.get(waker) ?? ROOT, threadId, wakerThreadId]);
  }

  private insertWaker(waker: Stack | string): number {
    if (typeof waker === 'string') return this.tree.child(ROOT, waker);
    const owner = waker.process && this.ownerOf(waker.process);
    if (owner) this.wakingOwners.add(owner);
    return this.insert(waker, owner && this.rootOf(owner, waker));
  }

  private countFrames({ frames, unnamedFrames }: Sample): void {
    this.accounting.frames += frames.length;
    if (unnamedFrames)
      for (let cause = 0; cause < unnamedFrames.length; cause++) this.unnamedFrames[cause] += unnamedFrames[cause];
  }
}

keepCompiledCodeOf(new Histogram('oncpu', new WholeStacks(new CallTree()), 0));

/** One kind's tree for the open window, and the aggregation under way in it. */
export class WindowTree {
  /** The recent windows, newest first, each with the number of aggregations that it holds. */
  private history: { whole: WholeStacks; aggregations: number }[] = [];
  private histogram?: Histogram;
  private lastRows = 0;

  constructor(
    private readonly kind: KindName,
    frames: FrameTable,
  ) {
    this.beginWindow(frames);
  }

  get nodes(): number {
    return this.history[0].whole.tree.size;
  }

  /** Starts a new tree, whose frames are in this table. No aggregation may be under way. */
  beginWindow(frames: FrameTable): void {
    const tree = new CallTree(frames);
    if (this.history.length > 0) tree.reserveFor(this.history[0].whole.tree);
    this.history.unshift({ whole: new WholeStacks(tree), aggregations: 0 });
  }

  add(sample: Sample): void {
    this.open().add(sample);
  }

  finishAggregation(span: Span): Omit<Aggregation, 'host'> {
    const aggregation = this.open().finish(
      span,
      this.history.map(({ whole }) => whole),
    );
    this.histogram = undefined;
    this.lastRows = aggregation.samples.count;
    this.history[0].aggregations++;
    let newer = 0;
    this.history = this.history.filter(({ aggregations }) => {
      newer += aggregations;
      return aggregations > 0 && newer - aggregations < MIN_HISTORY_AGGREGATIONS;
    });
    return aggregation;
  }

  private open(): Histogram {
    this.histogram ??= new Histogram(this.kind, this.history[0].whole, Math.ceil(1.1 * this.lastRows));
    return this.histogram;
  }
}
