import { join } from 'node:path';
import { log } from '../../base/log.js';
import { ReusedBuffer } from '../../base/reused-buffer.js';
import type { Settings } from '../../config/settings.js';
import { encodeFolded } from '../../formats/folded-writer.js';
import { type CapturedProfile, emptyAccounting } from '../../profile/profile.js';
import { PyroscopeClient } from './client.js';
import { DEFAULT_TIMING, Delivery, type DeliveryTiming } from './delivery.js';
import { splitProfile } from './parts.js';
import { INGEST_TYPES, type Naming, namingFor } from './series.js';
import { BATCH_SIZE, SMALL_BYTES, Spool, type Upload } from './spool.js';
import type { UploadHistory } from './upload-history.js';
import { ingestTime } from './upload-times.js';

/** Uploads start somewhere in this first part of the next aggregation, which leaves the rest for them to finish. */
const SPREAD_SHARE = 0.75;
/** Sending is cheaper than compressing, so for this part of a period a crowded spool is emptied first. */
const PATIENCE_SHARE = 0.5;
/** A shutdown waits for the last aggregation to reach the spool. */
const MAX_PATIENCE_MS = 15_000;

function newSpool(folder: string, maxBytes: number, history: UploadHistory): Spool {
  return new Spool(folder, maxBytes, () => {
    history.dropped.spool_full++;
    log.warn('dropped an upload, since the spool is full; see pyroscope.spool_mb');
  });
}

export interface WriterOptions {
  timing?: DeliveryTiming;
  /** The writer that this one is to replace. Rereading its spool would hold uploads up for as long as that is full. */
  previous?: PyroscopeWriter;
}

/** Turns each aggregation into uploads, spools them, and delivers them in the background. */
export class PyroscopeWriter {
  readonly spool: Spool;
  private readonly client: PyroscopeClient;
  private readonly delivery: Delivery;
  private readonly naming: Naming;
  private readonly bodies = new ReusedBuffer();
  /** Drawn once, so that hosts that were started together still post at different times. */
  private readonly spreadMs: number;

  /** Throws if a file with a secret or a CA cannot be read. Touches neither the spool nor the server. */
  constructor(
    private readonly settings: Settings,
    private readonly history: UploadHistory,
    { timing = DEFAULT_TIMING, previous }: WriterOptions = {},
  ) {
    const { general, pyroscope } = settings;
    this.client = new PyroscopeClient(pyroscope.url ?? general.pyroscope_server ?? '', pyroscope);
    const [folder, maxBytes] = [join(general.flame_dir, 'pyroscope-spool'), pyroscope.spool_mb * 2 ** 20];
    const isSameSpool = previous?.spool.folder === folder && previous.spool.maxBytes === maxBytes;
    this.spool = isSameSpool ? previous.spool : newSpool(folder, maxBytes, history);
    this.delivery = new Delivery(this.spool, this.client, history, timing);
    this.naming = namingFor(settings);
    this.spreadMs = Math.random() * SPREAD_SHARE * general.aggregation_period * 1000;
  }

  get address(): string {
    return this.client.address;
  }

  /** Resumes what an earlier run left in the spool. */
  async open(): Promise<void> {
    await this.spool.load();
    if (this.spool.length > 0) this.delivery.start(this.spreadMs);
  }

  /** Resolves once the profiles are in the spool. It waits for the server only while the spool is crowded. */
  async write(profiles: CapturedProfile[]): Promise<void> {
    const periodMs = this.settings.general.aggregation_period * 1000;
    const deadlineMs = performance.now() + Math.min(PATIENCE_SHARE * periodMs, MAX_PATIENCE_MS);
    for await (const batch of this.batchesOf(profiles)) {
      const patienceMs = deadlineMs - performance.now();
      if (this.spool.isCrowded && !this.delivery.isFailing && patienceMs > 0) await this.delivery.catchUp(patienceMs);
      const isWorthCompressing = this.delivery.isFailing || this.spool.isCrowded;
      await this.spool.add(batch, isWorthCompressing && this.settings.pyroscope.format === 'folded');
    }
    this.delivery.start(this.spreadMs);
  }

  /** Delivers what it can in the time given, and leaves the rest in the spool. `handOver` if the next writer has that. */
  async close(graceMs: number, { handOver = false } = {}): Promise<void> {
    await this.delivery.finish(graceMs);
    this.client.close();
    if (handOver) return;
    const held = this.spool.heldInMemory;
    this.history.dropped.spool_full += held;
    if (held > 0) log.warn(`dropped ${held} uploads that neither the disk nor the server would take`);
    if (this.spool.length > held) log.info(`${this.spool.length - held} uploads stay in the spool`);
  }

  /** A batch is a small share of the spool, but for its last upload, which the next batch may overwrite. */
  private async *batchesOf(profiles: CapturedProfile[]): AsyncGenerator<Upload[]> {
    let [batch, bytes]: [Upload[], number] = [[], 0];
    for (const profile of profiles) {
      for await (const { query, body } of this.uploadsOf(profile)) {
        bytes += body.length;
        const isLast = batch.length === BATCH_SIZE - 1 || bytes > 2 * SMALL_BYTES;
        batch.push({ query, body: isLast ? body : Buffer.from(body) });
        if (!isLast) continue;
        yield batch;
        [batch, bytes] = [[], 0];
      }
    }
    yield batch;
  }

  /** Each body may overwrite the one before. */
  private async *uploadsOf(profile: CapturedProfile): AsyncGenerator<Upload> {
    const { kind, host } = profile;
    const { format } = this.settings.pyroscope;
    const pprof = format === 'pprof' ? await import('../../formats/pprof.js') : undefined;
    const spanOf = this.history.timesOf(kind).claim(profile.span);
    const parts = splitProfile(profile, this.naming, !pprof, pprof ? 1 : INGEST_TYPES[kind].scale);
    for (const { series, index, tree, maxBytes } of parts) {
      const span = spanOf(index);
      const parameters = {
        name: series,
        from: ingestTime(span.fromMs),
        until: ingestTime(span.untilMs),
        // The server multiplies CPU and wall values by 1e9 / sampleRate, which turns microseconds into nanoseconds.
        sampleRate: '1000000',
        spyName: 'stackprobe',
        format,
      };
      const body = pprof
        ? pprof.encodePprof({ kind, host, span, tree, processes: [], accounting: emptyAccounting(), buildIds: {} })
        : encodeFolded(tree, { order: 'creation', into: this.bodies.take(maxBytes) });
      yield { query: new URLSearchParams(parameters).toString(), body };
    }
  }
}
