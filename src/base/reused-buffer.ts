export type Allocator = (bytes: number) => Buffer;

/** One buffer for work that comes in turns, as fresh large ones each cost page faults. A full collection frees it. */
export class ReusedBuffer {
  private held?: WeakRef<ArrayBuffer>;

  /** Overwrites what the last call gave. */
  take(bytes: number): Buffer {
    let buffer = this.held?.deref();
    if (!buffer || bytes > buffer.byteLength) {
      buffer = new ArrayBuffer(Math.ceil(1.25 * bytes));
      this.held = new WeakRef(buffer);
    }
    return Buffer.from(buffer, 0, bytes);
  }

  /** Takes this many bytes, and hands them out in parts. What no longer fits gets a buffer of its own. */
  takeInParts(bytes: number): Allocator {
    const whole = this.take(bytes);
    let used = 0;
    return (length) => {
      if (used + length > bytes) return Buffer.allocUnsafe(length);
      used += length;
      return whole.subarray(used - length, used);
    };
  }
}
