import koffi from 'koffi';
import { FormatError, messageOf } from '../base/errors.js';

// Node's own zlib would hold the output twice, and has zstd only from version 22.
const METHODS: Record<number, () => (input: Buffer, output: Buffer) => boolean> = {
  1: () => {
    const uncompress = koffi
      .load('libz.so.1')
      .func('int uncompress(void *output, void *bytes, const void *input, size_t bytes)');
    return (input, output) => uncompress(output, BigUint64Array.of(BigInt(output.length)), input, input.length) === 0;
  },
  2: () => {
    const decompress = koffi
      .load('libzstd.so.1')
      .func('size_t ZSTD_decompress(void *output, size_t, const void *input, size_t)');
    return (input, output) => decompress(output, output.length, input, input.length) === output.length;
  },
};
const loaded: Record<number, ReturnType<(typeof METHODS)[number]> | undefined> = {};

/** Fills `output`. `method` is an `ELFCOMPRESS_` number of <elf.h>: 1 for zlib, and 2 for zstd. */
export function decompressInto(method: number, input: Buffer, output: Buffer): void {
  try {
    loaded[method] ??= METHODS[method]?.();
  } catch (error) {
    throw new FormatError(`cannot inflate a section: ${messageOf(error)}`);
  }
  if (!loaded[method]?.(input, output))
    throw new FormatError('a section is damaged, or compressed with neither zlib nor zstd');
}
