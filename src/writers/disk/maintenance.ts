import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import type { Settings } from '../../config/settings.js';
import { SideProcess } from '../../store/side-process.js';
import type { MaintenanceRequest } from './maintenance-job.js';

/** Each roll-up is kept as it is finished, so the next run carries on from where a slow one was stopped. */
const TIMEOUT_MS = 30 * 60_000;

let running: Promise<void> | undefined;

/**
 * Writes roll-ups and daily SVGs, then applies retention, in a process of its own at low priority. It never rejects.
 * A call during a run joins that run. `signal` stops it, which is safe at any moment.
 */
export function maintain(
  settings: Settings,
  { nowMs = Date.now(), signal }: { nowMs?: number; signal?: AbortSignal } = {},
): Promise<void> {
  running ??= run({ settings, nowMs }, signal).finally(() => {
    running = undefined;
  });
  return running;
}

async function run(request: MaintenanceRequest, signal?: AbortSignal): Promise<void> {
  const job = new SideProcess<MaintenanceRequest, void>('dist/writers/disk/maintenance-job.js', {
    timeoutMs: TIMEOUT_MS,
    niceness: 15,
  });
  const stop = () => job.stop();
  signal?.addEventListener('abort', stop);
  try {
    if (!signal?.aborted) await job.ask(request);
  } catch (error) {
    if (!signal?.aborted) log.error(`roll-ups and retention did not finish: ${messageOf(error)}`, 'maintenance');
  } finally {
    signal?.removeEventListener('abort', stop);
    stop();
  }
}
