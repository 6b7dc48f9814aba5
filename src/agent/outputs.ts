import { type ScheduledTask, schedule } from 'node-cron';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { outputFoldersOf, type Settings } from '../config/settings.js';
import type { CapturedProfile } from '../profile/profile.js';
import { DiskWriter } from '../writers/disk/disk-writer.js';
import { maintain } from '../writers/disk/maintenance.js';
import type { PyroscopeWriter } from '../writers/pyroscope/pyroscope-writer.js';
import { UploadHistory } from '../writers/pyroscope/upload-history.js';
import { FolderLocks } from './folder-locks.js';
import { Lane } from './lane.js';
import { logStatistics, type Statistics, type UploadStatistics } from './statistics.js';

/** How long a reload and a shutdown wait for uploads. What is left stays in the spool. */
const RELOAD_GRACE_MS = 1000;
const SHUTDOWN_GRACE_MS = 3000;
/** A job that is late, as after a suspend or a clock step, still runs. */
const MAX_JOB_DELAY_MS = 24 * 3600_000;

const cronNote = (message: unknown): void => log.debug(`node-cron: ${messageOf(message)}`);
const CRON_LOGGER = { debug: cronNote, info: cronNote, warn: cronNote, error: cronNote };

/** The writers for one version of the settings. */
export interface Writers {
  settings: Settings;
  disk: DiskWriter;
  pyroscope?: PyroscopeWriter;
}

/** Hands each aggregation to every writer, without waiting for any. */
export class Outputs {
  readonly lanes = {
    disk: new Lane('write profiles to disk'),
    pyroscope: new Lane('spool uploads'),
    statistics: new Lane('write the statistics log'),
    maintenance: new Lane('roll up and delete old profiles'),
    locks: new Lane('hold the output folders'),
  };
  readonly uploadHistory = new UploadHistory();
  private readonly locks = new FolderLocks();
  private writers?: Writers;
  private maintenanceJob?: ScheduledTask;
  private stopMaintenance = new AbortController();

  get uploads(): UploadStatistics | undefined {
    if (!this.writers?.pyroscope) return undefined;
    const { length, bytes } = this.writers.pyroscope.spool;
    const { accepted, failedAttempts, dropped } = this.uploadHistory;
    return {
      accepted,
      failed_attempts: failedAttempts,
      dropped: { ...dropped },
      spooled: length,
      spooled_bytes: bytes,
    };
  }

  /** Does all that can fail for new settings, and leaves the writers in use alone. */
  async prepare(settings: Settings): Promise<Writers> {
    const writers: Writers = { settings, disk: new DiskWriter(settings, () => this.lanes.disk.failures++) };
    if (settings.pyroscope.url ?? settings.general.pyroscope_server) {
      const { PyroscopeWriter } = await import('../writers/pyroscope/pyroscope-writer.js');
      writers.pyroscope = new PyroscopeWriter(settings, this.uploadHistory, { previous: this.writers?.pyroscope });
    }
    const inUse = this.writers ? outputFoldersOf(this.writers.settings) : [];
    const added = outputFoldersOf(settings).filter((folder) => !inUse.includes(folder));
    await this.lanes.locks.result(() => this.locks.acquire(added, { surviveBadDisk: !this.writers }));
    return writers;
  }

  /** Later aggregations go to these writers. The old ones first finish what they were given. */
  use(next: Writers): void {
    const { disk, pyroscope, maintenance } = this.lanes;
    const finished = this.finish(RELOAD_GRACE_MS, next);
    this.writers = next;
    const recovered = disk.run(() => next.disk.recover());
    void pyroscope.run(async () => next.pyroscope?.open());
    void finished.then(() => this.holdFolders());

    this.stopMaintenance = new AbortController();
    const { signal } = this.stopMaintenance;
    const maintainSoon = () => maintenance.offer(() => recovered.then(() => maintain(next.settings, { signal })));
    const options = { logger: CRON_LOGGER, missedExecutionTolerance: MAX_JOB_DELAY_MS };
    this.maintenanceJob = schedule(next.settings.retention.schedule, maintainSoon, options);
    // A host that is never up at the scheduled time must still be cleaned, and a reload may have cut a run short.
    maintainSoon();
  }

  write(profiles: CapturedProfile[], statistics: Statistics): void {
    if (!this.writers) return;
    const { settings, disk, pyroscope } = this.writers;
    const timeMs = Date.now();
    this.holdFolders();
    this.lanes.disk.offer(() => disk.write(profiles));
    if (pyroscope) this.lanes.pyroscope.offer(() => pyroscope.write(profiles));
    this.lanes.statistics.offer(() => logStatistics(settings.general.log_dir, timeMs, statistics));
  }

  async close(): Promise<void> {
    await this.finish(SHUTDOWN_GRACE_MS);
    this.writers = undefined;
    await this.lanes.locks.run(() => this.locks.releaseAllBut([]));
  }

  private holdFolders(): void {
    this.lanes.locks.offer(async () => {
      const folders = this.writers ? outputFoldersOf(this.writers.settings) : [];
      await this.locks.acquire(folders, { surviveBadDisk: true });
      await this.locks.releaseAllBut(folders);
    });
  }

  /** Queues the closing of the writers in use, at once, behind the work they already have. */
  private async finish(graceMs: number, next?: Writers): Promise<void> {
    const { writers, lanes } = this;
    if (!writers) return;
    // No closure here may hold `next`: the old writers keep stack traces, which would chain each to all later ones.
    const handOver = writers.pyroscope?.spool === next?.pyroscope?.spool;
    this.stopMaintenance.abort();
    await Promise.all([
      this.maintenanceJob?.destroy(),
      lanes.disk.run(() => writers.disk.flush()),
      lanes.pyroscope.run(async () => writers.pyroscope?.close(graceMs, { handOver })),
      lanes.statistics.idle,
      lanes.maintenance.idle,
    ]);
  }
}
