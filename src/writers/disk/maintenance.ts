import { schedule } from 'node-cron';
import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { SideProcess } from '../../base/side-process.js';
import type { Settings } from '../../config/settings.js';
import type { MaintenanceRequest } from './maintenance-job.js';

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
}

/** Writes roll-ups and daily SVGs, then applies retention, in a process of its own at low priority. It never rejects. */
export async function maintain(settings: Settings, options: MaintenanceOptions = {}): Promise<void> {
  const { nowMs = Date.now(), signal, onFailure } = options;
  const job = new SideProcess<MaintenanceRequest, void>('dist/jobs/maintenance.js', {
    timeoutMs: TIMEOUT_MS,
    niceness: 15,
  });
  const stop = () => job.stop();
  signal?.addEventListener('abort', stop);
  try {
    if (!signal?.aborted) await job.ask({ settings, nowMs });
  } catch (error) {
    if (signal?.aborted) return;
    onFailure?.();
    log.error(`roll-ups and retention did not finish: ${messageOf(error)}`, 'maintenance');
  } finally {
    signal?.removeEventListener('abort', stop);
    stop();
  }
}

/** Maintains the store now, and then on its schedule, until the function returned is called. */
export function scheduleMaintenance(settings: Settings, onFailure: () => void): () => Promise<void> {
  const stopping = new AbortController();
  let running: Promise<void> | undefined;
  const run = () => {
    running ??= maintain(settings, { signal: stopping.signal, onFailure }).finally(() => {
      running = undefined;
    });
  };
  const options = { logger: CRON_LOGGER, missedExecutionTolerance: MAX_JOB_DELAY_MS };
  const job = schedule(settings.retention.schedule, run, options);
  // A host that is never up at the scheduled time must still be cleaned, and a reload may have cut a run short.
  run();
  return async () => {
    stopping.abort();
    await Promise.all([job.destroy(), running]);
  };
}
