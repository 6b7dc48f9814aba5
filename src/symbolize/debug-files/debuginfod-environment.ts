// The variables of debuginfod-client-config(7) that say how to ask, and the file of headers that one of them names.
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { FormatError } from '../../base/errors.js';
import { log } from '../../base/log.js';

/** The longest that a timer can wait. */
const NEVER_MS = 2 ** 31 - 1;

export interface ClientVariables {
  maxBytes?: number;
  /** Each 100 KiB of an answer must come within this time. */
  timeoutMs?: number;
  maxTimeMs?: number;
  headersFile?: string;
}

/** Reads elfutils' variables. A limit of zero or less means that there is none. */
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

const MAX_HEADERS_BYTES = 64 << 10;
const HEADER = /^([\w!$%&'*+.^`|~-]+)[ \t]*:[ \t]*([\t -~]+)$/;

/** Gives them by their names in lower case. An error never quotes a line, which may hold a secret. */
export function parseHeaders(bytes: Uint8Array): Record<string, string> {
  if (bytes.length > MAX_HEADERS_BYTES) throw new FormatError('it is larger than 64 KiB');
  const headers = new Map<string, string>();
  for (const [index, line] of legacyHookDecode(bytes)
    .split(/\r\n?|\n/)
    .entries()) {
    if (/^\s*(#|$)/.test(line)) continue;
    const [, name, value] = HEADER.exec(line.trim()) ?? [];
    if (!name) throw new FormatError(`line ${index + 1} is not "Name: value" in ASCII`);
    const earlier = headers.get(name.toLowerCase());
    headers.set(name.toLowerCase(), earlier ? `${earlier}, ${value}` : value);
  }
  return Object.fromEntries(headers);
}

export async function readHeaders(path: string): Promise<Record<string, string>> {
  return parseHeaders(await buffer(createReadStream(path, { end: MAX_HEADERS_BYTES })));
}
