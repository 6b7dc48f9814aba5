/** One buffer for work that comes in turns. Fresh large ones each cost page faults, and soon a full garbage collection. */
export class ReusedBuffer {
  private buffer = Buffer.alloc(0);

  /** Overwrites what the last call gave. */
  take(bytes: number): Buffer {
    if (bytes > this.buffer.length) this.buffer = Buffer.allocUnsafeSlow(Math.ceil(1.25 * bytes));
    return this.buffer.subarray(0, bytes);
  }
}
