import { schedule } from 'node-cron';
import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { SideProcess } from '../../base/side-process.js';
import type { Settings } from '../../config/settings.js';
import { storedBytes } from '../../store/atomic-file.js';
import { SpaceWatch } from './disk-space.js';
import type { MaintenanceRequest } from './maintenance-job.js';
import type { RetentionResult } from './retention.js';

/** Each roll-up is kept as it is finished, so the next run carries on from where a slow one was stopped. */
const TIMEOUT_MS = 30 * 60_000;
/** A job that is late, as after a suspend or a clock step, still runs. */
const MAX_JOB_DELAY_MS = 24 * 3600_000;

const cronNote = (message: unknown): void => log.debug(`node-cron: ${messageOf(message)}`);
const CRON_LOGGER = { debug: cronNote, info: cronNote, warn: cronNote, error: cronNote };

interface MaintenanceOptions {
  nowMs?: number;
  /** Stops it, which is safe at any moment. */
  signal?: AbortSignal;
  onFailure?: () => void;
  space?: SpaceWatch;
  isRetentionOnly?: boolean;
}

/** Applies retention, then writes roll-ups and daily SVGs, in a process of its own at low priority. It never rejects. */
export async function maintain(settings: Settings, options: MaintenanceOptions = {}): Promise<void> {
  const { nowMs = Date.now(), signal, onFailure, space = new SpaceWatch(), isRetentionOnly } = options;
  const job = new SideProcess<MaintenanceRequest, RetentionResult | undefined>('dist/jobs/maintenance.js', {
    timeoutMs: TIMEOUT_MS,
    // A write waits for retention.
    niceness: isRetentionOnly ? 0 : 15,
  });
  const run = async (task: MaintenanceRequest['task'], oldestMs?: number) => {
    if (signal?.aborted) return undefined;
    const bytesBefore = storedBytes();
    const result = await job.ask({ settings, nowMs, task, oldestMs, space: space.history });
    if (result) space.measured(result.volumes, bytesBefore + result.headroomBytes);
    return result;
  };
  const stop = () => job.stop();
  signal?.addEventListener('abort', stop);
  try {
    // On a full disk, retention is what makes room for the rest.
    const retained = await run('retention');
    if (!isRetentionOnly) await run('roll-ups', retained?.oldestMs);
  } catch (error) {
    if (signal?.aborted) return;
    onFailure?.();
    log.error(`roll-ups and retention did not finish: ${messageOf(error)}`, 'maintenance');
  } finally {
    signal?.removeEventListener('abort', stop);
    stop();
  }
}

export interface Maintenance {
  /** Applies retention at once if the next window might not fit. It is called after each write. */
  keepRoom(hasClosedWindow: boolean): Promise<void>;
  stop(): Promise<void>;
}

/** Maintains the store now, and then on its schedule. */
export function scheduleMaintenance(settings: Settings, onFailure: () => void): Maintenance {
  const stopping = new AbortController();
  const common = { signal: stopping.signal, onFailure, space: new SpaceWatch() };
  let running: Promise<void> | undefined;
  const run = () => {
    running ??= maintain(settings, common).finally(() => {
      running = undefined;
    });
  };
  const options = { logger: CRON_LOGGER, missedExecutionTolerance: MAX_JOB_DELAY_MS };
  const job = schedule(settings.retention.schedule, run, options);
  // A host that is never up at the scheduled time must still be cleaned, and a reload may have cut a run short.
  run();
  return {
    async keepRoom(hasClosedWindow) {
      if (hasClosedWindow) common.space.windowClosed();
      if (await common.space.needsRoom()) await maintain(settings, { ...common, isRetentionOnly: true });
    },
    async stop() {
      stopping.abort();
      await Promise.all([job.destroy(), running]);
    },
  };
}
