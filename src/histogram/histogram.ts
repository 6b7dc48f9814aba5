import { CallTree, ROOT } from '../profile/call-tree.js';
import { LOST, type ProcessLabels, processFrames, RUNQUEUE, TRUNCATED, threadFrame } from '../profile/frames.js';
import { KINDS, type KindName } from '../profile/kinds.js';
import { emptyAccounting, type Profile } from '../profile/profile.js';
import type { Frame, Sample, SampledProcess, Stack } from '../profile/sample.js';
import type { Grafter } from './grafter.js';

interface Owner {
  node: number;
  labels: ProcessLabels;
}

/** Folds one aggregation's samples of one kind into a profile. */
export class Histogram {
  private readonly tree = new CallTree();
  private readonly accounting = emptyAccounting();
  private readonly buildIds: Record<string, string> = Object.create(null);
  private readonly owners = new Map<number, Owner>();
  /** Where each process's or thread's own frames begin, with a key that is the same in the next aggregation. */
  private readonly roots = new Map<number, string>();
  /** Where the stacks that have callees were put, so that shared callers are looked up once. */
  private placed = new Map<Stack, { under: number; node: number }>();
  /** What rounding has left over, so that the total stays exact. */
  private remainder = 0;

  constructor(private readonly kind: KindName) {}

  add(sample: Sample): void {
    const weight = Math.max(0, Math.round(sample.weight + this.remainder));
    this.remainder += sample.weight - weight;
    this.accounting.samples += sample.events;
    if (weight === 0) return;

    let node = sample.process ? this.rootOf(sample.process, sample.thread) : ROOT;
    if (sample.lost) node = this.mark(node, LOST, this.accounting.lost, sample.lost, weight);
    if (sample.cut) node = this.mark(node, TRUNCATED, this.accounting.cut, sample.cut, weight);
    node = this.place(sample.kernel, this.place(sample.user, node));
    const cause = (innermostOf(sample.kernel) ?? innermostOf(sample.user))?.cause;
    if (cause) count(this.accounting.unnamed, cause, weight);
    if (sample.isInRunqueue) node = this.tree.child(node, RUNQUEUE);
    this.tree.add(node, weight, KINDS[this.kind].countsWaits ? sample.events : 0);
  }

  /** Lets go of the stacks seen so far, once no later sample will refer to them. */
  forgetStacks(): void {
    this.placed = new Map();
  }

  finish(grafter: Grafter): Profile & { kind: KindName } {
    const roots = [...this.roots].map(([node, key]) => ({ node, key }));
    const { tree, grafted } = grafter.apply(this.tree, roots);
    // An exec that keeps the name gives two processes one place in the tree.
    const processes = new Map([...this.owners.values()].map(({ node, labels }) => [node, labels]));
    return {
      kind: this.kind,
      tree,
      processes: [...processes.values()],
      accounting: { ...this.accounting, grafted },
      buildIds: { ...this.buildIds },
    };
  }

  private rootOf(process: SampledProcess, thread: string | undefined): number {
    let owner = this.owners.get(process.id);
    if (!owner) {
      const { labels } = process;
      owner = { node: this.tree.path(processFrames(labels)), labels };
      this.owners.set(process.id, owner);
    }
    const node = thread ? this.tree.child(owner.node, threadFrame(thread)) : owner.node;
    if (!this.roots.has(node)) this.roots.set(node, `${process.id} ${thread ?? ''}`);
    return node;
  }

  private mark(node: number, marker: string, causes: Record<string, number>, cause: string, weight: number): number {
    count(causes, cause, weight);
    return this.tree.child(node, marker);
  }

  private place(stack: Stack | undefined, under: number): number {
    if (!stack) return under;
    const known = this.placed.get(stack);
    if (known?.under === under) return known.node;
    const { tree } = this;
    let node = this.place(stack.callers, under);
    for (const frame of stack.frames) node = tree.childById(node, frame.idIn(tree));
    this.placed.set(stack, { under, node });
    if (!known) this.countFrames(stack.frames);
    return node;
  }

  private countFrames(frames: Frame[]): void {
    this.accounting.frames += frames.length;
    for (const { cause, file } of frames) {
      if (!cause) continue;
      this.accounting.unnamedFrames++;
      count(this.accounting.unnamedFramesByCause, cause, 1);
      if (file) this.buildIds[file.label] = file.buildId;
    }
  }
}

function count(causes: Record<string, number>, cause: string, amount: number): void {
  causes[cause] = (causes[cause] ?? 0) + amount;
}

function innermostOf(stack: Stack | undefined): Frame | undefined {
  return stack && (stack.frames.at(-1) ?? innermostOf(stack.callers));
}
