import { CallTree, ROOT } from '../profile/call-tree.js';
import {
  LOST,
  type ProcessLabels,
  processFrames,
  RUNQUEUE,
  startOfUnnamed,
  TRUNCATED,
  threadFrame,
} from '../profile/frames.js';
import { KINDS, type KindName } from '../profile/kinds.js';
import { emptyAccounting, type Profile, type Span, withTree } from '../profile/profile.js';
import type { Frame, LongWait, Runner, Sample, Stack } from '../profile/sample.js';
import { Times } from '../profile/times.js';
import { WAKE, Wakes } from '../profile/wakes.js';
import type { Grafter, StackRoot } from './grafter.js';

/** In one aggregation. Past it a wait must last 100 ms to be kept, and twice that past each further multiple. */
const MANY_LONG_WAITS = 50_000;

/** Puts stacks into one tree, under their processes. */
class Planter {
  readonly tree = new CallTree();
  readonly owners = new Map<number, { node: number; labels: ProcessLabels }>();
  /** Where each process's or thread's own frames begin, with a key that is the same in the next aggregation. */
  readonly roots = new Map<number, StackRoot>();
  /** Where the stacks that have callees were put, so that shared callers are looked up once. */
  placed = new Map<Stack, { under: number; node: number }>();

  constructor(private readonly onNewFrames?: (frames: Frame[]) => void) {}

  /** An exec that keeps the name gives two processes one place in the tree. */
  get processes(): ProcessLabels[] {
    return [...new Map([...this.owners.values()].map(({ node, labels }) => [node, labels])).values()];
  }

  plant(runner: Runner): number {
    const { lost, cut, user, kernel } = runner;
    const root = this.rootOf(runner);
    if (cut === 'table_pending') Object.assign(this.roots.get(root) ?? {}, { wasEarly: true });
    return this.place(kernel, this.place(user, lost || cut ? this.tree.child(root, lost ? LOST : TRUNCATED) : root));
  }

  private rootOf({ process, thread }: Runner): number {
    if (!process) return ROOT;
    let owner = this.owners.get(process.id);
    if (!owner) {
      const { labels } = process;
      owner = { node: this.tree.path(processFrames(labels)), labels };
      this.owners.set(process.id, owner);
    }
    const node = thread ? this.tree.child(owner.node, threadFrame(thread)) : owner.node;
    if (!this.roots.has(node)) this.roots.set(node, { node, key: `${process.id} ${thread ?? ''}` });
    return node;
  }

  private place(stack: Stack | undefined, under: number): number {
    if (!stack) return under;
    const known = this.placed.get(stack);
    if (known?.under === under) return known.node;
    const { tree } = this;
    let node = this.place(stack.callers, under);
    for (const frame of stack.frames) node = tree.childById(node, frame.idIn(tree));
    this.placed.set(stack, { under, node });
    if (!known) this.onNewFrames?.(stack.frames);
    return node;
  }
}

/** Folds one aggregation's samples of one kind into a profile. */
export class Histogram {
  private readonly stacks = new Planter((frames) => this.countFrames(frames));
  private readonly wakers = new Planter();
  private readonly accounting = emptyAccounting();
  private readonly buildIds: Record<string, string> = Object.create(null);
  private readonly times: Times;
  private readonly wakes = new Wakes(this.wakers.tree);
  /** Pairs of a node and a weight that came with no time. */
  private readonly untimed: number[] = [];
  /** What rounding has left over, so that the total stays exact. */
  private remainder = 0;

  constructor(private readonly kind: KindName) {
    this.times = new Times(KINDS[kind].slotMs);
  }

  add(sample: Sample): void {
    const { accounting, stacks } = this;
    const weight = Math.max(0, Math.round(sample.weight + this.remainder));
    this.remainder += sample.weight - weight;
    accounting.samples += sample.events;
    if (weight === 0 && !sample.longWaits) return;

    if (sample.lost) count(accounting.lost, sample.lost, weight);
    if (sample.cut) count(accounting.cut, sample.cut, weight);
    if (sample.isProvisional) accounting.withoutLines = (accounting.withoutLines ?? 0) + weight;
    const cause = (innermostOf(sample.kernel) ?? innermostOf(sample.user))?.cause;
    if (cause) count(accounting.unnamed, cause, weight);
    const node = sample.isInRunqueue ? stacks.tree.child(stacks.plant(sample), RUNQUEUE) : stacks.plant(sample);
    for (const wait of sample.longWaits ?? []) this.addWait(node, wait);
    if (weight === 0) return;
    stacks.tree.add(node, weight, sample.events);
    if (sample.moments?.length) this.share(node, sample.threadId ?? 0, weight, sample.moments);
    else this.untimed.push(node, weight);
  }

  /** Lets go of the stacks seen so far, once no later sample will refer to them. */
  forgetStacks(): void {
    this.stacks.placed = new Map();
    this.wakers.placed = new Map();
  }

  finish(grafter: Grafter, span: Span): Profile & { kind: KindName; span: Span } {
    const { kind, stacks, times, wakes, untimed } = this;
    const { slotMs, countsWaits } = KINDS[kind];
    const evenly: number[] = [];
    for (let atMs = span.fromMs - (span.fromMs % slotMs); slotMs > 0 && atMs <= span.untilMs; atMs += 1000)
      evenly.push(atMs, 1);
    for (let at = 0; slotMs > 0 && at < untimed.length; at += 2) this.share(untimed[at], 0, untimed[at + 1], evenly);
    times.keepWithin(span);
    wakes.processes = this.wakers.processes;

    const roots = [...stacks.roots.values()];
    const { tree, grafted, placeOf } = grafter.apply(stacks.tree, roots);
    const profile = {
      ...{ kind, span, tree, processes: stacks.processes },
      accounting: { ...this.accounting, grafted },
      buildIds: { ...this.buildIds },
      times: slotMs > 0 ? times : undefined,
      wakes: countsWaits ? wakes : undefined,
    };
    return placeOf ? withTree(profile, tree, placeOf) : profile;
  }

  /** In whole numbers that add up to the weight. */
  private share(node: number, thread: number, weight: number, moments: number[]): void {
    let all = 0;
    for (let at = 1; at < moments.length; at += 2) all += moments[at];
    for (let at = 0, soFar = 0, given = 0; at < moments.length; at += 2) {
      soFar += moments[at + 1];
      const part = Math.round(weight * (soFar / all)) - given;
      if (part > 0) this.times.note(moments[at], node, thread, part);
      given += part;
    }
  }

  private addWait(node: number, { fromMs, untilMs, threadId, wakerThreadId, waker }: LongWait): void {
    const { wakes } = this;
    const crowding = Math.floor(wakes.count / MANY_LONG_WAITS);
    if (crowding > 0 && untilMs - fromMs < 50 * 2 ** crowding) return;
    const row = wakes.add();
    wakes.set(row, WAKE.fromMs, fromMs);
    wakes.set(row, WAKE.untilMs, untilMs);
    wakes.set(row, WAKE.node, node);
    wakes.set(row, WAKE.waker, this.wakers.plant(waker));
    wakes.set(row, WAKE.thread, threadId);
    wakes.set(row, WAKE.wakerThread, wakerThreadId);
  }

  private countFrames(frames: Frame[]): void {
    this.accounting.frames += frames.length;
    for (const { cause, row } of frames) {
      if (!cause) continue;
      this.accounting.unnamedFrames++;
      count(this.accounting.unnamedFramesByCause, cause, 1);
      const label = row.buildId && startOfUnnamed(row.name)?.label;
      if (label) this.buildIds[label] = row.buildId ?? '';
    }
  }
}

function count(causes: Record<string, number>, cause: string, amount: number): void {
  if (amount > 0) causes[cause] = (causes[cause] ?? 0) + amount;
}

function innermostOf(stack: Stack | undefined): Frame | undefined {
  return stack && (stack.frames.at(-1) ?? innermostOf(stack.callers));
}
