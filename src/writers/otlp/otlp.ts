import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { PbfReader } from 'pbf';
import type { Settings } from '../../config/settings.js';
import { type Aggregation, profileOf } from '../../profile/aggregation.js';
import { HttpClient, isAboutSettings, type Judge } from '../upload/http-client.js';
import type { Outcome, Protocol, Recipient, Upload } from '../upload/protocol.js';
import { requestsOf } from './requests.js';

const PATH = '/v1development/profiles';
const HEADERS = { 'Content-Type': 'application/x-protobuf', 'Content-Encoding': 'gzip' };
/** The protocol forbids sending a request again after any other failure. */
const RETRYABLE = [429, 502, 503, 504];
const NOT_FOUND = 'a Collector needs a profiles pipeline, and --feature-gates=service.profilesSupport';

/** `partial_success.rejected_profiles`, which are the first fields of their messages. */
function rejectedIn(answer: Buffer): number {
  const reader = new PbfReader(answer);
  try {
    return answer[0] === 0x0a && reader.readVarint() && reader.readVarint() && reader.readVarint() === 0x08
      ? reader.readVarint()
      : 0;
  } catch {
    return 0;
  }
}

const judge: Judge = (status, text, answer) => {
  const isFinal = status >= 400 && !RETRYABLE.includes(status) && !isAboutSettings(status, text);
  if (isFinal) return { verdict: 'refused' };
  if (status === 404) return { verdict: 'blocked', advice: `check the URL; ${NOT_FOUND}` };
  const rejected = status === 200 ? rejectedIn(answer) : 0;
  return rejected > 0 ? { verdict: 'refused', advice: `${rejected} of its profiles were rejected` } : undefined;
};

/** OpenTelemetry's profiles, over HTTP. */
export class Otlp implements Protocol {
  readonly name = 'otlp';
  readonly recipient: Recipient;
  readonly isCompressed = true;
  private readonly client: HttpClient;
  private readonly labels: Record<string, string>;

  constructor({ otlp }: Settings) {
    this.client = new HttpClient(otlp.url ?? '', [PATH], this.name, otlp);
    this.recipient = this.client.recipient;
    // A name in the settings cannot hold a dot.
    this.labels = Object.fromEntries(
      Object.entries(otlp.labels).map(([name, text]) => [name.replaceAll('*', '.'), text]),
    );
  }

  async *uploadsOf(aggregation: Aggregation): AsyncGenerator<Upload> {
    const profile = profileOf(aggregation, { times: true });
    for (const request of requestsOf(profile, this.labels, aggregation.htlHashOf))
      yield { query: `kind=${profile.kind}`, body: await promisify(gzip)(request, { level: 1 }) };
  }

  seriesOf({ query }: Upload): string {
    return query;
  }

  send({ body }: Upload, signal: AbortSignal): Promise<Outcome> {
    return this.client.ask({ path: PATH, body, headers: HEADERS, signal }, judge);
  }

  close(): void {
    this.client.close();
  }
}
