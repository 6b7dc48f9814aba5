import { flattened } from '../../analysis/flatten.js';
import { ReusedBuffer } from '../../base/reused-buffer.js';
import type { Settings } from '../../config/settings.js';
import { encodeFolded } from '../../formats/folded-writer.js';
import { KINDS } from '../../profile/kinds.js';
import { type CapturedProfile, emptyProfile } from '../../profile/profile.js';
import { HttpClient } from '../upload/http-client.js';
import type { Outcome, Protocol, Recipient, Upload } from '../upload/protocol.js';
import { isFirstGeneration, judgeIngest, PPROF_UNSTORED } from './answers.js';
import { splitProfile } from './parts.js';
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

  async *uploadsOf(profile: CapturedProfile): AsyncGenerator<Upload> {
    const { kind, host } = profile;
    const { format } = this;
    const { units, scale } = INGEST_TYPES[kind];
    const pprof = format === 'pprof' ? await import('../../formats/pprof.js') : undefined;
    const spanOf = this.times.claim(kind, profile.span);
    for (const { series, index, tree, maxBytes } of splitProfile(
      flattened(profile),
      this.naming,
      !pprof,
      pprof ? 1 : scale,
    )) {
      const span = spanOf(index);
      const parameters = {
        name: series,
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
        ? pprof.encodePprof({ ...emptyProfile(kind), host, span, tree }, { isBare: true })
        : encodeFolded(tree, { order: 'creation', into: this.bodies.take(maxBytes) });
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
