import { ReusedBuffer } from '../../base/reused-buffer.js';
import type { Settings } from '../../config/settings.js';
import type { Aggregation } from '../../profile/aggregation.js';
import { KINDS } from '../../profile/kinds.js';
import { emptyProfile } from '../../profile/profile.js';
import { HttpClient } from '../upload/http-client.js';
import type { Outcome, Protocol, Recipient, Upload } from '../upload/protocol.js';
import { isFirstGeneration, judgeIngest, PPROF_UNSTORED } from './answers.js';
import { splitAggregation } from './parts.js';
import { INGEST_TYPES, type Naming, namingFor } from './series.js';
import { ingestTime, type UploadTimes } from './upload-times.js';

const INGEST = '/ingest';
/** A server may be upgraded while we run. */
const ASK_GENERATION_EVERY_MS = 10 * 60_000;

/** Pyroscope's ingest API, in a form that all its versions take. */
export class Pyroscope implements Protocol {
  readonly name = 'pyroscope';
  readonly recipient: Recipient;
  readonly isCompressed: boolean;
  private readonly client: HttpClient;
  private readonly naming: Naming;
  private readonly format: Settings['pyroscope']['format'];
  private readonly bodies = new ReusedBuffer();
  private generation?: { isFirst: boolean; askedAtMs: number };

  constructor(
    settings: Settings,
    private readonly times: UploadTimes,
  ) {
    const { general, pyroscope } = settings;
    this.client = new HttpClient(pyroscope.url ?? general.pyroscope_server ?? '', INGEST, this.name, pyroscope);
    this.recipient = this.client.recipient;
    this.format = pyroscope.format;
    this.isCompressed = this.format === 'pprof';
    this.naming = namingFor(settings);
  }

  async *uploadsOf(aggregation: Aggregation): AsyncGenerator<Upload> {
    const { kind, host } = aggregation;
    const { format } = this;
    const { units, scale } = INGEST_TYPES[kind];
    const pprof = format === 'pprof' ? await import('../../formats/pprof.js') : undefined;
    const spanOf = this.times.claim(kind, aggregation.span);
    for (const part of splitAggregation(aggregation, this.naming, !pprof)) {
      const span = spanOf(part.index);
      const parameters = {
        name: part.series,
        from: ingestTime(span.fromMs),
        // Before 1.0, the server shares a profile out over its span, and a snapshot is not to be divided.
        until: ingestTime(KINDS[kind].isLevel ? span.fromMs + 1000 : span.untilMs),
        // The server multiplies CPU and wall values by 1e9 / sampleRate, which turns microseconds into nanoseconds.
        sampleRate: '1000000',
        spyName: 'stackprobe',
        format,
        units,
        aggregationType: KINDS[kind].isLevel ? 'average' : 'sum',
      };
      const body = pprof
        ? pprof.encodePprof({ ...emptyProfile(kind), host, span, tree: part.tree() }, { isBare: true })
        : part.folded(this.bodies, scale);
      yield { query: new URLSearchParams(parameters).toString(), body };
    }
  }

  seriesOf({ query }: Upload): string {
    return new URLSearchParams(query).get('name') ?? '';
  }

  async send({ query, body }: Upload, signal: AbortSignal): Promise<Outcome> {
    const outcome = await this.client.ask({ path: `${INGEST}?${query}`, body, signal }, judgeIngest);
    const isInDoubt = outcome.verdict === 'accepted' && new URLSearchParams(query).get('format') === 'pprof';
    return isInDoubt && (await this.isFirstGeneration(signal))
      ? { verdict: 'refused', problem: PPROF_UNSTORED }
      : outcome;
  }

  close(): void {
    this.client.close();
  }

  private async isFirstGeneration(signal: AbortSignal): Promise<boolean> {
    if (!this.generation || performance.now() - this.generation.askedAtMs > ASK_GENERATION_EVERY_MS) {
      await this.client.ask({ path: '/build', signal }, (status, text) => {
        this.generation = { isFirst: isFirstGeneration(status, text), askedAtMs: performance.now() };
        return undefined;
      });
    }
    return this.generation?.isFirst ?? false;
  }
}
