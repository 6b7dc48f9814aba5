import koffi from 'koffi';
import { FormatError } from '../base/errors.js';
import { log } from '../base/log.js';

// These are from <lzma/base.h>.
const LZMA_OK = 0;
const LZMA_BUF_ERROR = 10;
/** This is enough for the dictionary of `xz -9`, which is reserved but only touched as far as the output goes. */
const DECODER_MEMORY_BYTES = 80n << 20n;

type Decode = (...args: (BigUint64Array | Buffer | number | null)[]) => number;
let decode: Decode | null | undefined;

function loadDecoder(): Decode | null {
  try {
    return koffi
      .load('liblzma.so.5')
      .func(
        'int lzma_stream_buffer_decode(void *memoryLimit, uint32_t flags, void *allocator, const void *input,' +
          ' void *inputPosition, size_t inputSize, void *output, void *outputPosition, size_t outputSize)',
      );
  } catch {
    log.warn('liblzma.so.5 is missing, so symbols in .gnu_debugdata go unread; install liblzma5 or xz-libs');
    return null;
  }
}

/** Decompresses one xz stream with the system's liblzma, which package managers themselves depend on. */
export function unxz(input: Buffer, maxBytes: number): Buffer {
  if (decode === undefined) decode = loadDecoder();
  if (!decode) throw new FormatError('cannot read xz data without liblzma');
  for (let size = Math.min(input.length * 16 + 4096, maxBytes); ; size = Math.min(size * 4, maxBytes)) {
    const output = Buffer.allocUnsafeSlow(size);
    const written = new BigUint64Array(1);
    const limit = BigUint64Array.of(DECODER_MEMORY_BYTES);
    const status = decode(limit, 0, null, input, new BigUint64Array(1), input.length, output, written, size);
    if (status === LZMA_OK) return Buffer.from(output.subarray(0, Number(written[0])));
    if (status !== LZMA_BUF_ERROR) throw new FormatError(`corrupt xz data (liblzma status ${status})`);
    if (size === maxBytes) throw new FormatError(`xz data is over the limit of ${maxBytes} bytes`);
  }
}
