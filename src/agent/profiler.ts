import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Ancestry } from '../analysis/process-tree.js';
import { Capture, type CaptureCost } from '../capture/capture.js';
import type { SampleSink } from '../capture/drains.js';
import type { Targets } from '../capture/targets.js';
import type { Settings } from '../config/settings.js';
import { WindowTree } from '../histogram/histogram.js';
import { type Aggregation, isWindowFull } from '../profile/aggregation.js';
import { FrameTable } from '../profile/frame-table.js';
import type { KindName } from '../profile/kinds.js';
import type { Span } from '../profile/profile.js';
import type { Sample } from '../profile/sample.js';
import { SpanClock } from './span-clock.js';

const WARM_UP_MS = 300;

/** The disk writer says when a window is closed. While its disk hangs, a tree is kept for no longer than the longest period. */
const MAX_WINDOW_MS = 610_000;

/** The open window's tree of each kind that is on. */
class WindowTrees implements SampleSink {
  private frames = new FrameTable();
  private readonly trees = new Map<KindName, WindowTree>();
  private windowMs = 0;
  private isOver = false;
  private hasSamples = false;

  constructor(public wanted: Settings['flame_name']) {}

  get wantsNewWindow(): boolean {
    return this.isOver && !this.hasSamples;
  }

  beginWindow(frames: FrameTable): void {
    [this.frames, this.windowMs, this.isOver] = [frames, 0, false];
    for (const tree of this.trees.values()) tree.beginWindow(frames);
  }

  add(sample: Sample): void {
    this.hasSamples = true;
    if (this.wanted[sample.kind]) this.of(sample.kind).add(sample);
  }

  finish(kinds: KindName[], span: Span, htlHashOf: Aggregation['htlHashOf']): Aggregation[] {
    const onWindowClosed = () => {
      this.isOver = true;
    };
    for (const kind of this.trees.keys()) if (!kinds.includes(kind)) this.trees.delete(kind);
    const aggregations = kinds.map((kind) => ({
      ...this.of(kind).finishAggregation(span),
      host: hostname(),
      onWindowClosed,
      htlHashOf,
    }));
    this.hasSamples = false;
    this.windowMs += span.untilMs - span.fromMs;
    this.isOver ||= this.windowMs > MAX_WINDOW_MS || aggregations.some(isWindowFull);
    return aggregations;
  }

  private of(kind: KindName): WindowTree {
    let tree = this.trees.get(kind);
    if (!tree) {
      tree = new WindowTree(kind, this.frames);
      this.trees.set(kind, tree);
    }
    return tree;
  }
}

/** Capture joined to the histogram: it runs from `start`, and each `collect` takes what has come since the last. */
export class Profiler {
  private readonly clock = new SpanClock();

  private constructor(
    private readonly capture: Capture,
    private readonly trees: WindowTrees,
  ) {}

  static async start({ settings, ...targets }: { settings: Settings } & Targets): Promise<Profiler> {
    const trees = new WindowTrees(settings.flame_name);
    return new Profiler(await Capture.start(settings, targets, trees), trees);
  }

  /** Gives the kinds that are running. They are fewer than were asked for if one could not start. */
  get kinds(): KindName[] {
    return this.capture.kinds;
  }

  get cost(): CaptureCost {
    return this.capture.cost;
  }

  get ancestry(): Ancestry | undefined {
    return this.capture.lineage;
  }

  get emptyReason(): string | undefined {
    return this.capture.emptyReason;
  }

  /** One aggregation for each running kind, even if it is empty. With `timeoutMs`, no name is waited for any longer. */
  collect(timeoutMs?: number): Promise<Aggregation[]> {
    if (timeoutMs !== undefined) this.capture.hurry(timeoutMs);
    const finish = (untilMs: number) => {
      const { kinds, htlHashOf } = this.capture;
      const events = this.capture.takeEvents(untilMs);
      const hasEvents = events.lives.length + events.cpuWaits.length > 0;
      return this.trees
        .finish(kinds, this.clock.spanUntil(untilMs), htlHashOf)
        .map((aggregation) => (hasEvents && aggregation.kind === 'oncpu' ? { ...aggregation, events } : aggregation));
    };
    return this.capture.endAggregation(finish, timeoutMs);
  }

  /** Lets go of a window that has been closed. */
  tidy(): Promise<void> {
    return this.capture.tidy();
  }

  /** Samples for a moment and discards that, so that the programs which are busy now have their unwind tables. */
  async warmUp(): Promise<void> {
    await sleep(WARM_UP_MS);
    await this.collect();
    await this.capture.settled();
    await this.collect();
  }

  /** Applies new settings with no gap. If it cannot, it fails and the old ones stay. */
  async reconfigure(settings: Settings): Promise<void> {
    await this.capture.reconfigure(settings);
    this.trees.wanted = settings.flame_name;
  }

  /** Multiplies the sampling periods and the length of a long wait. Each sample carries its period, so totals stay right. */
  setSlowdown(factor: number): void {
    this.capture.setSlowdown(factor);
  }

  lookForDebugFile(buildId: string): void {
    this.capture.lookForDebugFile(buildId);
  }

  /** `start` forks the targets' program, and nothing else. */
  startCommand<T extends { pid?: number }>(start: () => T): T {
    return this.capture.startCommand(start);
  }

  close(): Promise<void> {
    return this.capture.close();
  }
}
