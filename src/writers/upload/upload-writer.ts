import { log } from '../../base/log.js';
import type { Settings } from '../../config/settings.js';
import type { Aggregation } from '../../profile/aggregation.js';
import { spoolFolder } from '../../store/layout.js';
import { Commit } from '../commit.js';
import type { Writer } from '../writer.js';
import { DEFAULT_TIMING, Delivery, type DeliveryTiming, type UploadHistory } from './delivery.js';
import type { Protocol, Upload } from './protocol.js';
import { BATCH_SIZE, SMALL_BYTES, Spool } from './spool.js';

/** Uploads start somewhere in this first part of the next aggregation, which leaves the rest for them to finish. */
const SPREAD_SHARE = 0.75;
/** Sending is cheaper than compressing, so for this part of a period a crowded spool is emptied first. */
const TIMEOUT_SHARE = 0.5;
/** A shutdown waits for the last aggregation to reach the spool. */
const MAX_TIMEOUT_MS = 15_000;

function newSpool(folder: string, maxBytes: number, history: UploadHistory, group: string): Spool {
  return new Spool(folder, maxBytes, () => {
    history.dropped.spool_full++;
    log.warn(`dropped an upload, since the spool is full; see ${group}.spool_mb`);
  });
}

/** Turns each aggregation into uploads, spools them, and delivers them in the background. */
export class UploadWriter implements Writer {
  readonly name: string;
  readonly job = 'spool uploads';
  /** The spool is inside the store, which the disk writer holds. */
  readonly folders = [];
  readonly destination: string;
  spool: Spool;
  private delivery: Delivery;
  private isHandedOver = false;
  private readonly periodMs: number;
  /** This is drawn once, so that hosts that were started together still post at different times. */
  private readonly spreadMs: number;

  constructor(
    private readonly protocol: Protocol,
    settings: Settings,
    private readonly history: UploadHistory,
    private readonly timing: DeliveryTiming = DEFAULT_TIMING,
  ) {
    const { name, recipient } = protocol;
    this.name = name;
    this.destination = `uploads to ${recipient.address}`;
    const folder = spoolFolder(settings.general.flame_dir, name);
    this.spool = newSpool(folder, settings[name].spool_mb * 2 ** 20, history, name);
    this.delivery = new Delivery(this.spool, protocol, history, timing);
    this.periodMs = settings.general.aggregation_period * 1000;
    this.spreadMs = Math.random() * SPREAD_SHARE * this.periodMs;
  }

  /** Reading the spool anew would hold uploads up for as long as it is full, and lose those held in memory. */
  succeed(previous: Writer): void {
    if (!(previous instanceof UploadWriter)) return;
    if (previous.spool.folder !== this.spool.folder || previous.spool.maxBytes !== this.spool.maxBytes) return;
    previous.isHandedOver = true;
    this.spool = previous.spool;
    this.delivery = new Delivery(this.spool, this.protocol, this.history, this.timing);
  }

  async open(): Promise<void> {
    this.history.spool = this.spool;
    await this.spool.load();
    this.spool.setAside.clear();
    if (this.spool.length > 0) this.delivery.start(this.spreadMs);
  }

  /** Resolves once the profiles are in the spool. It waits for the server only while the spool is crowded. */
  async write(aggregations: Aggregation[], _statistics?: object, commit = new Commit()): Promise<void> {
    const { spool, delivery, protocol } = this;
    const deadlineMs = performance.now() + Math.min(TIMEOUT_SHARE * this.periodMs, MAX_TIMEOUT_MS);
    const commitStaged = () => commit.staged(this.name).then(() => spool.commit());
    try {
      for (const aggregation of aggregations) {
        for await (const batch of this.batchesOf(aggregation)) {
          if (spool.isCrowded) await commitStaged();
          const timeoutMs = deadlineMs - performance.now();
          if (spool.isCrowded && !delivery.isFailing && timeoutMs > 0) await delivery.catchUp(timeoutMs);
          const isWorthCompressing = delivery.isFailing || spool.isCrowded;
          await spool.stage(batch, aggregation, protocol.recipient, isWorthCompressing && !protocol.isCompressed);
        }
      }
    } finally {
      await commitStaged();
    }
    delivery.start(this.spreadMs);
  }

  /** Delivers what it can in the time given, and leaves the rest in the spool. */
  async close(graceMs: number): Promise<void> {
    await this.delivery.finish(graceMs);
    this.protocol.close();
    if (this.isHandedOver) return;
    this.history.spool = undefined;
    const held = this.spool.heldInMemory;
    this.history.dropped.spool_full += held;
    if (held > 0) log.warn(`dropped ${held} uploads that neither the disk nor the server would take`);
    if (this.spool.length > held) log.info(`${this.spool.length - held} uploads stay in the spool`);
  }

  /** A batch is a small share of the spool, but for its last upload, which the next batch may overwrite. */
  private async *batchesOf(aggregation: Aggregation): AsyncGenerator<Upload[]> {
    let [batch, bytes]: [Upload[], number] = [[], 0];
    for await (const { query, body } of this.protocol.uploadsOf(aggregation)) {
      bytes += body.length;
      const isLast = batch.length === BATCH_SIZE - 1 || bytes > 2 * SMALL_BYTES;
      batch.push({ query, body: isLast ? body : Buffer.from(body) });
      if (!isLast) continue;
      yield batch;
      [batch, bytes] = [[], 0];
    }
    yield batch;
  }
}
