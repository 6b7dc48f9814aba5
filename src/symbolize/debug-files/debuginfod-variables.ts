// The variables of debuginfod-client-config(7) that say how to ask.
import { log } from '../../base/log.js';

/** The longest that a timer can wait. */
const NEVER_MS = 2 ** 31 - 1;

export interface ClientVariables {
  maxBytes?: number;
  /** For each 100 KiB of an answer. */
  timeoutMs?: number;
  maxTimeMs?: number;
  headersFile?: string;
}

/** Zero or less means that there is no limit. */
export function clientVariablesOf(environment: NodeJS.ProcessEnv): ClientVariables {
  const limit = (name: string, scale: number, none: number): number | undefined => {
    const text = environment[name]?.trim();
    if (!text) return undefined;
    if (/^-?\d+$/.test(text)) return Number(text) > 0 ? Math.min(Number(text) * scale, none) : none;
    log.warn(`${name} is ignored, since it is not a whole number of ${scale === 1 ? 'bytes' : 'seconds'}`);
    return undefined;
  };
  return {
    maxBytes: limit('DEBUGINFOD_MAXSIZE', 1, Number.MAX_SAFE_INTEGER),
    timeoutMs: limit('DEBUGINFOD_TIMEOUT', 1000, NEVER_MS),
    maxTimeMs: limit('DEBUGINFOD_MAXTIME', 1000, NEVER_MS),
    headersFile: environment.DEBUGINFOD_HEADERS_FILE || undefined,
  };
}
