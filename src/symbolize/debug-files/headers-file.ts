// The file that DEBUGINFOD_HEADERS_FILE names.
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { FormatError } from '../../base/errors.js';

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
