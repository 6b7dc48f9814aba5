import { uptime } from 'node:os';
import pLimit from 'p-limit';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import type { Settings } from '../config/settings.js';
import type { ProcessTable } from '../targets/process-table.js';
import type { Drain, Drains } from './drains.js';
import type { Notices } from './notices.js';
import type { SampleRing } from './sample-ring.js';
import type { Sides } from './sides.js';

/** Maps that are far too small then cost samples, and not a whole core. */
const MIN_EARLY_SWAP_GAP_MS = 200;
/** A side waits this long for names that are being read, or else this share of an aggregation. */
const NAMES_TIMEOUT = { leastMs: 3000, share: 1 / 3 };
const LINES_TIMEOUT = { leastMs: 500, share: 1 / 10 };
/** A recording has no later chance of names or lines. */
const RECORDING_TIMEOUT_MS = 120_000;
/** A side's times reach to 109 minutes, and a recording may be longer. */
const MAX_SIDE_MS = 3600_000;

interface SwappedParts {
  sides: Sides;
  samples: SampleRing;
  drains: Drains;
  notices: Notices;
  processes: ProcessTable;
}

/** Swaps the sides, one swap at a time: at the end of an aggregation, and early when a side fills. */
export class Swapper {
  private readonly inTurn = pLimit(1);
  private readonly hourlySwap = setInterval(() => this.swapSoon(), MAX_SIDE_MS).unref();
  private earlySwap?: NodeJS.Timeout;
  private swappedAtMs = -Infinity;
  private isStopped = false;

  constructor(
    private readonly parts: SwappedParts,
    private readonly isRecording: boolean,
    private readonly currentSettings: () => Settings,
  ) {}

  swapSoon(): void {
    if (this.earlySwap || this.isStopped) return;
    const swap = async () => {
      await this.swapEarly();
      this.earlySwap = undefined;
    };
    this.earlySwap = setTimeout(swap, Math.max(0, this.swappedAtMs + MIN_EARLY_SWAP_GAP_MS - performance.now()));
  }

  async swapEarly(): Promise<void> {
    const failed = (error: unknown) => log.error(`an early swap failed: ${messageOf(error)}`, 'early swap');
    if (!this.isStopped) await this.swap({}, () => {}).then(({ ended }) => void ended.catch(failed), failed);
  }

  /** Resolves once the side is taken, and `ended` once it is named. */
  swap<T>(options: Partial<Pick<Drain, 'timeoutMs' | 'snapshots'>>, onEnd: () => T): Promise<{ ended: Promise<T> }> {
    const { sides, samples, drains, notices, processes } = this.parts;
    const { timeoutMs = this.timeoutMsOf(NAMES_TIMEOUT), snapshots } = options;
    return this.inTurn(async () => {
      notices.consume();
      processes.dropExited();
      const keepsExited = this.isRecording && this.currentSettings().flame_name.memleak;
      const gone = keepsExited ? [] : [...processes].filter((process) => !processes.isAlive(process));
      this.swappedAtMs = performance.now();
      // The uptime is rounded down to a hundredth of a second.
      const untilNs = (uptime() + 0.01) * 1e9;
      const side = await sides.swap();
      notices.consume();
      const reading = { timeoutMs, lineTimeoutMs: this.timeoutMsOf(LINES_TIMEOUT), readsAllLines: this.isRecording };
      return {
        ended: drains.add({ side, samples: samples.take(side.number), gone, untilNs, snapshots, ...reading }, onEnd),
      };
    });
  }

  /** Makes no more early swaps. */
  stop(): void {
    this.isStopped = true;
    clearTimeout(this.earlySwap);
    clearInterval(this.hourlySwap);
  }

  /** Resolves once every side that was swapped has been drained. */
  finish(): Promise<void> {
    return this.inTurn(() => this.parts.drains.close());
  }

  private timeoutMsOf({ leastMs, share }: typeof NAMES_TIMEOUT): number {
    if (this.isRecording) return RECORDING_TIMEOUT_MS;
    return Math.max(leastMs, share * 1000 * this.currentSettings().general.aggregation_period);
  }
}
