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
import { Spool, type Upload } from './spool.js';
import type { UploadHistory } from './upload-history.js';
import { ingestTime } from './upload-times.js';

/** Uploads start somewhere in this first part of the next aggregation, which leaves the rest for them to finish. */
const SPREAD_SHARE = 0.75;
/** Sending is cheaper than compressing, so for this part of a period a crowded spool is emptied first. */
const PATIENCE_SHARE = 0.5;
/** A shutdown waits for the last aggregation to reach the spool. */
const MAX_PATIENCE_MS = 15_000;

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
    timing: DeliveryTiming = DEFAULT_TIMING,
  ) {
    const { general, pyroscope } = settings;
    this.client = new PyroscopeClient(pyroscope.url ?? general.pyroscope_server ?? '', pyroscope);
    this.spool = new Spool(join(general.flame_dir, 'pyroscope-spool'), pyroscope.spool_mb * 2 ** 20, () => {
      history.dropped.spool_full++;
      log.warn('dropped an upload, since the spool is full; see pyroscope.spool_mb');
    });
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
    for (const profile of profiles) {
      for await (const upload of this.uploadsOf(profile)) {
        const patienceMs = deadlineMs - performance.now();
        if (this.spool.isCrowded && !this.delivery.isFailing && patienceMs > 0) await this.delivery.catchUp(patienceMs);
        const isWorthCompressing = this.delivery.isFailing || this.spool.isCrowded;
        await this.spool.add(upload, isWorthCompressing && this.settings.pyroscope.format === 'folded');
      }
    }
    this.delivery.start(this.spreadMs);
  }

  /** Delivers what it can in the time given, and leaves the rest in the spool. */
  async close(graceMs: number): Promise<void> {
    await this.delivery.finish(graceMs);
    this.client.close();
    const held = this.spool.heldInMemory;
    this.history.dropped.spool_full += held;
    if (held > 0) log.warn(`dropped ${held} uploads that neither the disk nor the server would take`);
    if (this.spool.length > held) log.info(`${this.spool.length - held} uploads stay in the spool`);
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
