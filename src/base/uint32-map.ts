const EMPTY = 0;

/** A map between 32-bit numbers, whose values are never 0. A lookup reads one cache line where a `Map` reads three. */
export class Uint32Map {
  size = 0;
  /** Open addressing over pairs of a key and a value. */
  private pairs = new Uint32Array(32);

  /** 0 if the key is not there. */
  get(key: number): number {
    return this.pairs[this.placeOf(key) + 1];
  }

  set(key: number, value: number): void {
    const at = this.placeOf(key);
    if (this.pairs[at + 1] === EMPTY) this.size++;
    this.pairs[at] = key;
    this.pairs[at + 1] = value;
    if (4 * this.size > this.pairs.length) this.grow();
  }

  private placeOf(key: number): number {
    const { pairs } = this;
    const mask = pairs.length - 2;
    const mixed = Math.imul(key, 0x9e3779b1);
    let at = (mixed ^ (mixed >>> 15)) & mask;
    while (pairs[at + 1] !== EMPTY && pairs[at] !== key) at = (at + 2) & mask;
    return at;
  }

  private grow(): void {
    const old = this.pairs;
    this.pairs = new Uint32Array(2 * old.length);
    this.size = 0;
    for (let at = 0; at < old.length; at += 2) if (old[at + 1] !== EMPTY) this.set(old[at], old[at + 1]);
  }
}
