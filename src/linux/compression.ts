// Calls zlib and zstd directly. Node's own zlib holds its output twice, makes a stream for each call, which costs more than
// a small block does, and has zstd only from version 22.
import koffi from 'koffi';
import { FormatError, messageOf } from '../base/errors.js';

/** The `ELFCOMPRESS_` numbers of <elf.h>. */
export const METHOD = { zlib: 1, zstd: 2 };

const zlibFunction = (declaration: string) => koffi.load('libz.so.1').func(declaration);

/** zlib takes the room in the output here, and leaves the length that it has written. */
const outputLength = new BigUint64Array(new ArrayBuffer(8));

const DECOMPRESSORS: Record<number, () => (input: Uint8Array, output: Buffer) => boolean> = {
  [METHOD.zlib]: () => {
    const uncompress = zlibFunction('int uncompress(void *output, void *bytes, const void *input, size_t bytes)');
    return (input, output) => uncompress(output, outputLength.fill(BigInt(output.length)), input, input.length) === 0;
  },
  [METHOD.zstd]: () => {
    const decompress = koffi
      .load('libzstd.so.1')
      .func('size_t ZSTD_decompress(void *output, size_t, const void *input, size_t)');
    return (input, output) => decompress(output, output.length, input, input.length) === output.length;
  },
};
const loaded: Record<number, ReturnType<(typeof DECOMPRESSORS)[number]> | undefined> = {};

/** Decompresses the input, which must fill `output`. */
export function decompressInto(method: number, input: Uint8Array, output: Buffer): void {
  try {
    loaded[method] ??= DECOMPRESSORS[method]?.();
  } catch (error) {
    throw new FormatError(`cannot inflate a section: ${messageOf(error)}`);
  }
  if (!loaded[method]?.(input, output))
    throw new FormatError('a section is damaged, or compressed with neither zlib nor zstd');
}

let compress: ReturnType<typeof zlibFunction> | undefined;

/** Compresses with zlib's quickest level. */
export function compressed(input: Buffer): Buffer {
  compress ??= zlibFunction('int compress2(void *output, void *bytes, const void *input, size_t bytes, int level)');
  // This is more than zlib's `compressBound`.
  const output = Buffer.allocUnsafe(input.length + (input.length >> 10) + 64);
  const status = compress(output, outputLength.fill(BigInt(output.length)), input, input.length, 1);
  if (status !== 0) throw new Error(`zlib failed with status ${status}`);
  return Buffer.from(output.subarray(0, Number(outputLength[0])));
}
