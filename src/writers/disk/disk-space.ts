// How much room the store may take: `retention.max_mb`, and less on a volume that cannot spare that.

import { statfsSync } from 'node:fs';
import { statfs } from 'node:fs/promises';
import { Pending } from '../../base/pending.js';
import { HOUR_MS } from '../../profile/local-time.js';
import { spaceOf, storedBytes } from '../../store/atomic-file.js';

/** Others are left this share of a volume, up to this much. */
const RESERVED_SHARE = 0.1;
const MAX_RESERVED_BYTES = 2 ** 30;
/** Retention frees this share of a limit beyond what it must, so that it seldom has to run. */
const SLACK_SHARE = 0.05;
/** Space that others have held for this long is taken to be theirs for good. */
const LASTING_MS = HOUR_MS;

export interface Volume {
  /** One of our folders on the volume. */
  folder: string;
  device: number;
  totalBytes: number;
  freeBytes: number;
  ourBytes: number;
  /** The part of ours that `retention.max_mb` leaves out. */
  spooledBytes: number;
}

export interface SpaceLimit {
  maxBytes: number;
  usedBytes: number;
  /** It is for a shortage that may soon be over, which must not cost the last day's profiles. */
  sparesLastDay?: boolean;
  covers(volume: Volume | undefined): boolean;
}

/** What the service has learned over time, and a single run of retention cannot see. */
export interface SpaceHistory {
  /** The least that others have held in the last hour, by device. */
  lastingOthersBytes: Record<number, number>;
  /** What was written for the last window. */
  windowBytes: number;
}

/** The volumes that our files are on. */
export class Volumes {
  readonly byDevice = new Map<number, Volume>();

  /** Adds bytes of ours that are in this folder. */
  count(folder: string, device: number, bytes: number): Volume {
    const volume = this.byDevice.get(device) ?? {
      folder,
      device,
      ...spaceOf(statfsSync(folder)),
      ourBytes: 0,
      spooledBytes: 0,
    };
    this.byDevice.set(device, volume);
    volume.ourBytes += bytes;
    return volume;
  }

  limits(maxBytes: number, lastingOthersBytes: Record<number, number>): SpaceLimit[] {
    const usedBytes = [...this.byDevice.values()].reduce(
      (sum, { ourBytes, spooledBytes }) => sum + ourBytes - spooledBytes,
      0,
    );
    const limits: SpaceLimit[] = [{ maxBytes, usedBytes, covers: () => true }];
    for (const [device, volume] of this.byDevice) {
      // Some filesystems report no size.
      if (volume.totalBytes === 0) continue;
      const own = { usedBytes: volume.ourBytes, covers: (other?: Volume) => other === volume };
      const lasting = Math.min(othersOn(volume), lastingOthersBytes[device] ?? firstGuessOfLasting(volume));
      limits.push(
        { ...own, maxBytes: roomBeside(lasting, volume) },
        { ...own, maxBytes: roomBeside(othersOn(volume), volume), sparesLastDay: true },
      );
    }
    return limits;
  }
}

const othersOn = ({ totalBytes, freeBytes, ourBytes }: Volume): number =>
  Math.max(0, totalBytes - freeBytes - ourBytes);

/** A volume that is nearly full when it is first seen may have been filled a moment ago. */
const firstGuessOfLasting = (volume: Volume): number =>
  volume.freeBytes >= reserveOf(volume.totalBytes) ? othersOn(volume) : 0;

/** What we may take where others hold this much. However full the volume is, half of what they leave is ours. */
function roomBeside(othersBytes: number, { totalBytes }: Volume): number {
  const left = totalBytes - othersBytes;
  return Math.max(left - reserveOf(totalBytes), left / 2);
}

const reserveOf = (totalBytes: number): number => Math.min(RESERVED_SHARE * totalBytes, MAX_RESERVED_BYTES);

/** The size that retention deletes down to. It leaves room for two more windows. */
export const targetOf = ({ maxBytes }: SpaceLimit, windowBytes: number): number =>
  maxBytes - Math.min(Math.max(SLACK_SHARE * maxBytes, 2 * windowBytes), maxBytes / 2);

export const isExceeded = (limit: SpaceLimit, windowBytes: number): boolean =>
  limit.usedBytes + windowBytes > limit.maxBytes;

/** A limit that deleting could not meet is looked at again only after its slack has been written. */
export function headroomWithin(limits: SpaceLimit[], windowBytes: number): number {
  const usedOf = (limit: SpaceLimit) =>
    isExceeded(limit, windowBytes) ? targetOf(limit, windowBytes) : limit.usedBytes;
  return Math.min(...limits.map((limit) => limit.maxBytes - usedOf(limit)));
}

/** Tells the service when retention has to run, without a look at any file. */
export class SpaceWatch {
  /** Until the first measurement is over, nothing is known of the room. */
  readonly firstMeasure = new Pending();
  private volumes: Volume[] = [];
  /** What `storedBytes` may reach, and what it was when the last window closed. */
  private maxCounted = Infinity;
  private countedAtClose = storedBytes();
  private windowBytes = 0;
  private others: { atMs: number; device: number; bytes: number }[] = [];

  get history(): SpaceHistory {
    const lastingOthersBytes: Record<number, number> = {};
    for (const { device, bytes } of this.others)
      lastingOthersBytes[device] = Math.min(bytes, lastingOthersBytes[device] ?? Infinity);
    return { lastingOthersBytes, windowBytes: this.windowBytes };
  }

  /** Takes what a run of retention found. */
  measured(volumes: Volume[], maxCounted: number): void {
    for (const volume of volumes.filter(({ device }) => !this.others.some((seen) => seen.device === device)))
      this.others.push({ atMs: performance.now(), device: volume.device, bytes: firstGuessOfLasting(volume) });
    [this.volumes, this.maxCounted] = [volumes, maxCounted];
    this.firstMeasure.end();
  }

  windowClosed(): void {
    [this.windowBytes, this.countedAtClose] = [storedBytes() - this.countedAtClose, storedBytes()];
  }

  /** Whether the next window might not fit, or a volume has lost half of its free space. It is asked after each write. */
  async needsRoom(): Promise<boolean> {
    const atMs = performance.now();
    let isShort = storedBytes() + this.windowBytes > this.maxCounted;
    this.others = this.others.filter((seen) => atMs - seen.atMs < LASTING_MS);
    for (const volume of this.volumes) {
      const now = await statfs(volume.folder).then(spaceOf, () => volume);
      this.others.push({ atMs, device: volume.device, bytes: othersOn({ ...volume, ...now }) });
      isShort ||= now.freeBytes < volume.freeBytes / 2;
    }
    return isShort;
  }
}
