// The form of a push, and what Pyroscope's answers mean beyond their status. Both are from its source:
// api/push/v1/push.proto and pkg/ingester/pyroscope/ingest_handler.go.
import type { Judge } from '../upload/http-client.js';
import { labelsOfSeries } from './series.js';

/** This is the one route by which every version from 1.0 takes pprof with a `service_name` of our choosing. */
export const PUSH = '/push.v1.PusherService/Push';
export const PUSH_HEADERS = { 'Content-Type': 'application/proto' };

/** One series with one gzipped pprof. The encoder loads when it is used, which by default is never. */
export async function pushRequestOf(series: string, pprof: Buffer): Promise<Buffer> {
  const { message, PbfWriter } = await import('../../formats/protobuf.js');
  const out = new PbfWriter();
  message(out, 1, () => {
    for (const [name, value] of Object.entries(labelsOfSeries(series))) {
      message(out, 1, () => {
        out.writeStringField(1, name);
        out.writeStringField(2, value);
      });
    }
    message(out, 2, () => out.writeBytesField(1, pprof));
  });
  return Buffer.from(out.finish());
}

const USE_FOLDED = 'set pyroscope.format = "folded"';
/**
 * With pprof at `/ingest`, whatever goes wrong after parsing comes as 422, the server's own outages too. The answer's own `code`
 * only repeats that status; the cause's code is in the message.
 */
const OUTAGE = /(pushing IngestInput|failed to push)(?!.*invalid_argument)/s;

export const judgeIngest: Judge = (status, text) => {
  if (status < 400 || status >= 500) return undefined;
  // It outlasts any retry, though newer servers report it as 429.
  if (/series limit/i.test(text)) return { verdict: 'refused' };
  if (/duplicate label name: 'service_name'/.test(text)) {
    return { verdict: 'refused', advice: `Pyroscope up to 1.12 takes our pprof only at ${PUSH}; ${USE_FOLDED}` };
  }
  return (status === 422 && OUTAGE.test(text)) || /rate limit/i.test(text) ? { verdict: 'failed' } : undefined;
};

/** Whether this is what a server before 1.0 says at `/build`. Later ones have no such route. */
export const isFirstGeneration = (status: number, text: string): boolean =>
  status === 200 && text.includes('"useEmbeddedAssets"');

export const PPROF_UNSTORED = `Pyroscope 0.x answers our pprof with 200 and stores nothing; ${USE_FOLDED}`;
