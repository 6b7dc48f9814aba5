// What Pyroscope's answers mean beyond their status. See pkg/ingester/pyroscope/ingest_handler.go in its source.
import type { Judge } from '../upload/http-client.js';
import { PUSH } from './push-request.js';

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
