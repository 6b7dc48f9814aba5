import { setTimeout as sleep } from 'node:timers/promises';
import { withDeadline } from '../../base/deadline.js';
import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { Pending } from '../../base/pending.js';
import { SideProcess } from '../../base/side-process.js';
import type { Settings } from '../../config/settings.js';
import { storedBytes } from '../../store/atomic-file.js';
import { SpaceWatch } from './disk-space.js';
import type { MaintenanceAnswer, MaintenanceRequest } from './maintenance-job.js';

/** Each roll-up is kept as it is finished, so the next run carries on from where a slow one was stopped. */
const TIMEOUT_MS = 30 * 60_000;
/** The clock is read this often, so that a run which a suspend or a step of the clock has made late is not missed. */
const CHECK_EVERY_MS = 60_000;
/** This holds if the job could not say when it is next due. */
const RETRY_MS = 3600_000;
const MAX_FIRST_DELAY_MS = 15_000;
/** A closed window waits this long for the first run to tell how much room there is. */
const FIRST_MEASURE_TIMEOUT_MS = 5000;

interface MaintenanceOptions {
  nowMs?: number;
  /** Stops it, which is safe at any moment. */
  signal?: AbortSignal;
  onFailure?: () => void;
  space?: SpaceWatch;
  isRetentionOnly?: boolean;
}

/**
 * Applies retention, then writes roll-ups and daily SVGs, in a process of its own at low priority. It gives the time of
 * the next run, as working that out would load megabytes of time zones into the service. It never rejects.
 */
export async function maintain(settings: Settings, options: MaintenanceOptions = {}): Promise<number | undefined> {
  const { nowMs = Date.now(), signal, onFailure, space = new SpaceWatch(), isRetentionOnly } = options;
  const job = new SideProcess<MaintenanceRequest, MaintenanceAnswer>('dist/jobs/maintenance.js', {
    timeoutMs: TIMEOUT_MS,
    // A write waits for retention.
    niceness: isRetentionOnly ? 0 : 15,
  });
  const run = async (task: MaintenanceRequest['task'], oldestMs?: number) => {
    if (signal?.aborted) return undefined;
    const bytesBefore = storedBytes();
    const answer = await job.ask({ settings, nowMs, task, oldestMs, space: space.history });
    if (answer.retained) space.measured(answer.retained.volumes, bytesBefore + answer.retained.headroomBytes);
    return answer;
  };
  const stop = () => job.stop();
  signal?.addEventListener('abort', stop);
  try {
    // On a full disk, retention is what makes room for the rest.
    const first = await run('retention');
    return isRetentionOnly ? undefined : (await run('roll-ups', first?.retained?.oldestMs))?.nextRunMs;
  } catch (error) {
    if (signal?.aborted) return undefined;
    onFailure?.();
    log.error(`roll-ups and retention did not finish: ${messageOf(error)}`, 'maintenance');
    return undefined;
  } finally {
    signal?.removeEventListener('abort', stop);
    space.firstMeasure.end();
    stop();
  }
}

export interface Maintenance {
  /** Applies retention at once if the next window might not fit. It is called after each write. */
  keepRoom(hasClosedWindow: boolean): Promise<void>;
  stop(): Promise<void>;
}

/** Maintains the store before the first aggregation is due, and then on its schedule. */
export function scheduleMaintenance(settings: Settings, onFailure: () => void): Maintenance {
  const stopping = new AbortController();
  const common = { signal: stopping.signal, onFailure, space: new SpaceWatch() };
  const pause = (ms: number) => sleep(ms, undefined, { signal: stopping.signal }).catch(() => {});
  const needed = new Pending();
  const runOnSchedule = async () => {
    // The first run would otherwise add its memory to that of the readers, which are at their largest after a start.
    await Promise.race([pause(Math.min(MAX_FIRST_DELAY_MS, 500 * settings.general.aggregation_period)), needed.over]);
    while (!stopping.signal.aborted) {
      const dueMs = (await maintain(settings, common)) ?? Date.now() + RETRY_MS;
      // A clock that has gone back would put the next run off by as much.
      for (let lastMs = Date.now(); Date.now() >= lastMs && Date.now() < dueMs && !stopping.signal.aborted; ) {
        lastMs = Date.now();
        await pause(Math.min(dueMs - lastMs, CHECK_EVERY_MS));
      }
    }
  };
  // A host that is never up at the scheduled time must still be cleaned, and a reload may have cut a run short.
  const running = runOnSchedule();
  return {
    async keepRoom(hasClosedWindow) {
      needed.end();
      if (hasClosedWindow) {
        common.space.windowClosed();
        await withDeadline(common.space.firstMeasure.over, FIRST_MEASURE_TIMEOUT_MS);
      }
      if (await common.space.needsRoom()) await maintain(settings, { ...common, isRetentionOnly: true });
    },
    async stop() {
      stopping.abort();
      await running;
    },
  };
}
