import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Ancestry } from '../analysis/process-tree.js';
import { Capture, type CaptureCost } from '../capture/capture.js';
import type { SampleSink } from '../capture/drains.js';
import type { Targets } from '../capture/targets.js';
import type { Settings } from '../config/settings.js';
import { Grafter } from '../histogram/grafter.js';
import { Histogram } from '../histogram/histogram.js';
import { KIND_NAMES, type KindName } from '../profile/kinds.js';
import type { CapturedProfile, Span } from '../profile/profile.js';
import type { Sample } from '../profile/sample.js';
import { SpanClock } from './span-clock.js';

const WARM_UP_MS = 300;

/** The histograms of the aggregation under way, one for each kind that is on. */
class Histograms implements SampleSink {
  private readonly open = new Map<KindName, Histogram>();
  private readonly grafters = new Map(KIND_NAMES.map((kind) => [kind, new Grafter()]));

  constructor(public wanted: Settings['flame_name']) {}

  add(sample: Sample): void {
    if (this.wanted[sample.kind]) this.of(sample.kind).add(sample);
  }

  endDrain(): void {
    for (const histogram of this.open.values()) histogram.forgetStacks();
  }

  finish(kinds: KindName[], span: Span): ReturnType<Histogram['finish']>[] {
    const profiles = [...this.grafters].flatMap(([kind, grafter]) =>
      kinds.includes(kind) ? this.of(kind).finish(grafter, span) : [],
    );
    this.open.clear();
    return profiles;
  }

  private of(kind: KindName): Histogram {
    const histogram = this.open.get(kind) ?? new Histogram(kind);
    this.open.set(kind, histogram);
    return histogram;
  }
}

/** Capture joined to the histogram: it runs from `start`, and each `collect` takes what has come since the last. */
export class Profiler {
  private readonly clock = new SpanClock();

  private constructor(
    private readonly capture: Capture,
    private readonly histograms: Histograms,
  ) {}

  static async start({ settings, ...targets }: { settings: Settings } & Targets): Promise<Profiler> {
    const histograms = new Histograms(settings.flame_name);
    return new Profiler(await Capture.start(settings, targets, histograms), histograms);
  }

  /** Those that are running, which is fewer than asked for if one could not start. */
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

  /** One profile for each running kind, even if it is empty. With `patienceMs`, no name is waited for any longer. */
  collect(patienceMs?: number): Promise<CapturedProfile[]> {
    if (patienceMs !== undefined) this.capture.hurry(patienceMs);
    return this.capture.endAggregation((untilMs) => {
      const span = this.clock.spanUntil(untilMs);
      return this.histograms.finish(this.capture.kinds, span).map((profile) => ({ ...profile, host: hostname() }));
    }, patienceMs);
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
    this.histograms.wanted = settings.flame_name;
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
