import type { Aggregation } from '../profile/aggregation.js';
import type { KindName } from '../profile/kinds.js';

/** An aggregation that is this late means that capture has stopped. */
export const OVERDUE_MS = 60_000;

/** The statistics of one kind, under the names that the log uses. Weights are in the kind's unit. */
export interface KindStatistics {
  samples: number;
  stacks: number;
  weight: number;
  lost: Record<string, number>;
  cut: Record<string, number>;
  grafted: number;
  unmerged: number;
  frames: number;
  unnamed_frames: number;
  unnamed_frames_by_cause: Record<string, number>;
  /** The weight of the stacks that end in a frame without a name. */
  unnamed: Record<string, number>;
}

export type StatisticsByKind = Partial<Record<KindName, KindStatistics>>;

export interface UploadStatistics {
  accepted: number;
  failed_attempts: number;
  dropped: Record<string, number>;
  spooled: number;
  spooled_bytes: number;
  last_accepted: string | null;
}

/** The statistics of the uploads to Pyroscope and by OTLP. Each is absent unless it is on. */
export interface Uploads {
  uploads?: UploadStatistics;
  otlp_uploads?: UploadStatistics;
}

/** One line of the log: an aggregation, and what the service itself used meanwhile. */
export interface Statistics extends Uploads {
  seconds: number;
  kinds: StatisticsByKind;
  cpu_ms: number;
  rss_bytes: number;
  /** The two figures above leave out the probes and the readers. */
  bpf_cpu_ms: number;
  reader_cpu_ms: number;
  reader_rss_bytes: number;
  map_bytes: number;
  /** Held on behalf of profiled programs: symbols, unwind tables and runtimes' names. */
  target_bytes: number;
  slowdown: number;
  /** The number of writes that have failed since the start, by writer. */
  write_failures: Record<string, number>;
}

function kindStatistics({ samples: { total }, stacks, accounting }: Aggregation): KindStatistics {
  const { samples, lost, cut, grafted, frames, unnamedFrames, unnamedFramesByCause, unnamed } = accounting;
  const unmerged = Object.values(cut).reduce((sum, weight) => sum + weight, 0) - grafted;
  const names = { frames, unnamed_frames: unnamedFrames, unnamed_frames_by_cause: unnamedFramesByCause, unnamed };
  return { samples, stacks, weight: total, lost, cut, grafted, unmerged, ...names };
}

export function statisticsByKind(profiles: Aggregation[]): StatisticsByKind {
  return Object.fromEntries(profiles.map((profile) => [profile.kind, kindStatistics(profile)]));
}

/** A line that version 0.1 wrote lacks the causes of unnamed frames. */
function summed(a: Record<string, number> = {}, b: Record<string, number> = {}): Record<string, number> {
  const sum = { ...a };
  for (const [cause, weight] of Object.entries(b)) sum[cause] = (sum[cause] ?? 0) + weight;
  return sum;
}

/** Adds an aggregation to running totals. `stacks` stays the latest. */
export function accumulate(totals: StatisticsByKind, latest: StatisticsByKind): void {
  for (const [kind, next] of Object.entries(latest) as [KindName, KindStatistics][]) {
    const sum = totals[kind];
    totals[kind] = !sum
      ? next
      : {
          samples: sum.samples + next.samples,
          stacks: next.stacks,
          weight: sum.weight + next.weight,
          lost: summed(sum.lost, next.lost),
          cut: summed(sum.cut, next.cut),
          grafted: sum.grafted + next.grafted,
          unmerged: sum.unmerged + next.unmerged,
          frames: sum.frames + next.frames,
          unnamed_frames: sum.unnamed_frames + next.unnamed_frames,
          unnamed_frames_by_cause: summed(sum.unnamed_frames_by_cause, next.unnamed_frames_by_cause),
          unnamed: summed(sum.unnamed, next.unnamed),
        };
  }
}
