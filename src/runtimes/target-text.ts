import { stringAt } from '../base/byte-cursor.js';
import type { ByteSource } from '../base/byte-source.js';

const MAX_TEXT_BYTES = 128;
export const SMALLEST_PAGE_BYTES = 4096;

/** Reads short text that ends with a zero. The next page is read only if the text goes on into it. */
export function textAt(memory: ByteSource, address: number): string {
  const inPage = memory.read(address, Math.min(MAX_TEXT_BYTES, SMALLEST_PAGE_BYTES - (address % SMALLEST_PAGE_BYTES)));
  return stringAt(inPage.includes(0) ? inPage : memory.read(address, MAX_TEXT_BYTES), 0);
}
