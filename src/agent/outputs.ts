import pLimit from 'p-limit';
import { LATE, withDeadline } from '../base/deadline.js';
import { Failure, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import type { UploaderName } from '../config/schema.js';
import type { Settings } from '../config/settings.js';
import type { Aggregation } from '../profile/aggregation.js';
import { Commit } from '../writers/commit.js';
import type { Writer } from '../writers/writer.js';
import { WRITER_NAMES, WriterFactory } from '../writers/writer-factory.js';
import { FolderLocks } from './folder-locks.js';
import type { Statistics, UploadStatistics, Uploads } from './statistics.js';

/** Aggregations that may wait for one writer. Each holds its whole profile in memory. */
const MAX_WAITING = 16;

/** Runs one writer's work in order, apart from capture and from the other writers. `job` completes "cannot …". */
export class WriterQueue {
  failures = 0;
  /** Work that was turned away because the writer had fallen behind. */
  skipped = 0;
  private readonly inTurn = pLimit(1);

  /** Queues work that must not be skipped. A failure is logged and counted. */
  run(job: string, work: () => Promise<void>): Promise<void> {
    return this.inTurn(work).catch((error: unknown) => {
      this.failures++;
      log.error(`cannot ${job}: ${messageOf(error)}`, job);
    });
  }

  /** Queues work unless the writer has fallen behind. */
  async offer(job: string, work: () => Promise<void>): Promise<void> {
    if (this.inTurn.activeCount + this.inTurn.pendingCount < MAX_WAITING) return this.run(job, work);
    this.skipped++;
    log.error(`cannot ${job} fast enough, so some of that work is skipped; is the disk slow or hung?`);
  }
}

/** How long a reload and a shutdown wait for uploads. What is left stays in the spool. */
const RELOAD_GRACE_MS = 1000;
const SHUTDOWN_GRACE_MS = 3000;
/** How long they wait for a disk. A reload holds up the next aggregation, and systemd gives a shutdown a minute. */
const NEW_FOLDER_MS = 5000;
const SHUTDOWN_MS = 45_000;

const foldersOf = (writers: Writer[]): string[] => writers.flatMap(({ folders }) => folders);

/** Hands each aggregation to every writer, without waiting for any. */
export class Outputs {
  readonly queues = Object.fromEntries([...WRITER_NAMES, 'locks'].map((name) => [name, new WriterQueue()]));
  private readonly factory = new WriterFactory((name) => this.queues[name].failures++);
  private readonly locks = new FolderLocks();
  private writers: Writer[] = [];
  /** These were replaced, and are finishing their files. */
  private closing: Writer[] = [];

  get uploads(): Uploads {
    return { uploads: this.uploadsTo('pyroscope'), otlp_uploads: this.uploadsTo('otlp') };
  }

  private uploadsTo(name: UploaderName): UploadStatistics | undefined {
    const { accepted, failedAttempts, dropped, spool, lastSuccessMs } = this.factory.uploadHistories[name];
    if (!spool) return undefined;
    return {
      accepted,
      failed_attempts: failedAttempts,
      dropped: { ...dropped },
      spooled: spool.length,
      spooled_bytes: spool.bytes,
      last_accepted: lastSuccessMs ? new Date(lastSuccessMs).toISOString() : null,
    };
  }

  /** Does all that can fail for new settings, and leaves the writers in use alone. */
  async prepare(settings: Settings): Promise<Writer[]> {
    const isStart = this.writers.length === 0;
    const prepared = this.factory.writersFor(settings).then(async (writers) => {
      const added = foldersOf(writers).filter((folder) => !foldersOf(this.writers).includes(folder));
      await this.locks.acquire(added, { surviveBadDisk: isStart });
      return writers;
    });
    const writers = isStart ? await prepared : await withDeadline(prepared, NEW_FOLDER_MS);
    if (writers !== LATE) return writers;
    void Promise.allSettled([prepared]).then(() => this.unlockUnused());
    throw new Failure('their output folders do not answer; is the disk hung?');
  }

  /** Lets go of the folders that were locked for settings which were then refused, or have been replaced. */
  unlockUnused(): void {
    this.locks.releaseAllBut(foldersOf([...this.writers, ...this.closing]));
  }

  /** Later aggregations go to these writers. The old ones first finish what they were given. */
  use(next: Writer[]): void {
    for (const previous of this.writers) next.find(({ name }) => name === previous.name)?.succeed?.(previous);
    const replaced = this.writers;
    this.closing.push(...replaced);
    void this.finish(RELOAD_GRACE_MS).then(() => {
      this.closing = this.closing.filter((writer) => !replaced.includes(writer));
      this.unlockUnused();
    });
    this.writers = next;
    for (const writer of next) void this.queues[writer.name].run(writer.job, async () => writer.open?.());
  }

  /** Resolves when no writer needs these profiles any longer, which a hung disk may put off for ever. */
  write(aggregations: Aggregation[], statistics: Statistics): Promise<unknown> {
    const commit = new Commit(this.writers.map(({ name }) => name).filter((name) => name !== 'disk'));
    const write = async (writer: Writer) => {
      await this.queues[writer.name].offer(writer.job, async () => {
        await this.hold(writer.folders);
        await writer.write(aggregations, statistics, commit);
      });
      void commit.staged(writer.name);
    };
    return Promise.all(this.writers.map(write));
  }

  async close(): Promise<void> {
    const result = await withDeadline(this.finish(SHUTDOWN_GRACE_MS), SHUTDOWN_MS);
    this.writers = [];
    this.locks.releaseAllBut([]);
    if (result === LATE)
      throw new Failure(
        `the last profiles are not written after ${SHUTDOWN_MS / 1000} s; is the disk hung, or the CPU starved?`,
      );
  }

  /** Makes and locks a folder again if it was deleted. */
  private async hold(folders: string[]): Promise<void> {
    await this.locks.acquire(folders, { surviveBadDisk: true }).catch((error: unknown) => {
      this.queues.locks.failures++;
      log.error(`cannot hold the output folders: ${messageOf(error)}`, 'locks');
    });
  }

  /** Queues the closing of the writers in use, at once, behind the work they already have. */
  private finish(graceMs: number): Promise<unknown> {
    const close = (writer: Writer) => this.queues[writer.name].run(writer.job, async () => writer.close?.(graceMs));
    return Promise.all(this.writers.map(close));
  }
}
