/** Writes what `ByteCursor` reads, into a buffer that grows. */
export class ByteWriter {
  private buffer: Buffer;
  private at = 0;

  constructor(private capacity = 1024) {
    this.buffer = Buffer.allocUnsafe(capacity);
  }

  get bytes(): Buffer {
    return this.buffer.subarray(0, this.at);
  }

  clear(): void {
    this.at = 0;
  }

  /** A whole number from 0 to 2^53. */
  uleb(number: number): void {
    const buffer = this.room(8);
    let rest = number;
    for (; rest >= 2 ** 30; rest = Math.floor(rest / 0x80)) buffer[this.at++] = (rest % 0x80) | 0x80;
    for (; rest >= 0x80; rest >>= 7) buffer[this.at++] = rest | 0x80;
    buffer[this.at++] = rest;
  }

  /** Twice its size, less one if it is negative. */
  zigzag(number: number): void {
    this.uleb(number < 0 ? -2 * number - 1 : 2 * number);
  }

  u8(byte: number): void {
    this.room(1)[this.at++] = byte;
  }

  raw(from: Uint8Array, start: number, length: number): void {
    const buffer = this.room(length);
    for (let done = 0; done < length; done++) buffer[this.at++] = from[start + done];
  }

  private room(bytes: number): Buffer {
    if (this.at + bytes > this.capacity) this.grow(2 * (this.at + bytes));
    return this.buffer;
  }

  private grow(capacity: number): void {
    this.buffer = Buffer.concat([this.bytes], capacity);
    this.capacity = capacity;
  }
}
