import { ReusedBuffer } from '../../base/reused-buffer.js';
import type { Settings } from '../../config/settings.js';
import { foldedChunks } from '../../formats/folded-writer.js';
import type { Aggregation } from '../../profile/aggregation.js';
import { CallTree } from '../../profile/call-tree.js';
import { copyStacks, moveAmounts } from '../../profile/copy-tree.js';
import { KINDS } from '../../profile/kinds.js';
import { emptyProfile } from '../../profile/profile.js';
import { HttpClient } from '../upload/http-client.js';
import type { Outcome, Protocol, Recipient, Upload } from '../upload/protocol.js';
import { MAX_LINE_BYTES, type Part, splitAggregation } from './parts.js';
import { INGEST_TYPES, type Naming, namingFor, SPY_NAME } from './series.js';
import { isFirstGeneration, judgeIngest, PPROF_UNSTORED, PUSH, PUSH_HEADERS, pushRequestOf } from './server-api.js';
import { ingestTime, type UploadTimes } from './upload-times.js';

const INGEST = '/ingest';
/** A server may be upgraded while we run. */
const ASK_GENERATION_EVERY_MS = 10 * 60_000;

function withTextsAlone(source: CallTree): CallTree {
  const tree = new CallTree();
  moveAmounts(
    source,
    tree,
    copyStacks(source, tree, (id) => tree.intern(source.frames.textOf(id))),
  );
  return tree;
}

/** Uploads to Pyroscope, in forms that all its versions take. */
export class Pyroscope implements Protocol {
  readonly name = 'pyroscope';
  readonly recipient: Recipient;
  readonly isCompressed: boolean;
  private readonly client: HttpClient;
  private readonly naming: Naming;
  private readonly format: Settings['pyroscope']['format'];
  private readonly bodies = new ReusedBuffer();
  private generation?: { isFirst: boolean; askedAtMs: number };
  private lackedPushAtMs = -Infinity;

  constructor(
    settings: Settings,
    private readonly times: UploadTimes,
  ) {
    const { general, pyroscope } = settings;
    this.client = new HttpClient(pyroscope.url ?? general.pyroscope_server ?? '', [INGEST, PUSH], this.name, pyroscope);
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
    for (const part of splitAggregation(aggregation, this.naming, { isText: !pprof, scale: pprof ? 1 : scale })) {
      const span = spanOf(part.index);
      const parameters = {
        name: part.series,
        from: ingestTime(span.fromMs),
        // Before 1.0, the server shares a profile out over its span, and a snapshot is not to be divided.
        until: ingestTime(KINDS[kind].isLevel ? span.fromMs + 1000 : span.untilMs),
        // The server multiplies CPU and wall values by 1e9 / sampleRate, which turns microseconds into nanoseconds.
        sampleRate: '1000000',
        spyName: SPY_NAME,
        format,
        units,
        aggregationType: KINDS[kind].isLevel ? 'average' : 'sum',
      };
      const body = pprof
        ? pprof.encodePprof({ ...emptyProfile(kind), host, span, tree: withTextsAlone(part.tree) }, { isBare: true })
        : this.folded(part);
      yield { query: new URLSearchParams(parameters).toString(), body };
    }
  }

  seriesOf({ query }: Upload): string {
    return new URLSearchParams(query).get('name') ?? '';
  }

  async send({ query, body }: Upload, signal: AbortSignal): Promise<Outcome> {
    const isPprof = new URLSearchParams(query).get('format') === 'pprof';
    const pushed = isPprof && (await this.push({ query, body }, signal));
    if (pushed) return pushed;
    const outcome = await this.client.ask({ path: `${INGEST}?${query}`, body, signal }, judgeIngest);
    return isPprof && outcome.verdict === 'accepted' && (await this.isFirstGeneration(signal))
      ? { verdict: 'refused', problem: PPROF_UNSTORED }
      : outcome;
  }

  close(): void {
    this.client.close();
  }

  /** The writer wants room for two more lines than it writes, and then gives all in one piece. */
  private folded({ tree, bytes }: Part): Buffer {
    const [body] = foldedChunks(tree, { order: 'preorder', into: this.bodies.take(bytes + 3 * MAX_LINE_BYTES) });
    return body;
  }

  /** Gives nothing if the way to the server has no such route, as with a proxy that passes only `/ingest`. */
  private async push(upload: Upload, signal: AbortSignal): Promise<Outcome | undefined> {
    const lacksRoute = () => performance.now() - this.lackedPushAtMs < ASK_GENERATION_EVERY_MS;
    if (lacksRoute()) return undefined;
    const body = await pushRequestOf(this.seriesOf(upload), upload.body);
    const outcome = await this.client.ask({ path: PUSH, body, headers: PUSH_HEADERS, signal }, (status, ...answer) => {
      if (status === 404 || status === 405) this.lackedPushAtMs = performance.now();
      return judgeIngest(status, ...answer);
    });
    return outcome.verdict === 'blocked' && lacksRoute() ? undefined : outcome;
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
