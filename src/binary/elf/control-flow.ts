/** Where an instruction leads. A call is `next`; `computed` is a jump through a register or a table. */
export interface Flow {
  kind: 'next' | 'branch' | 'jump' | 'computed' | 'return' | 'trap';
  end: number;
  target?: number;
}

/** The encodings are those of the Arm Architecture Reference Manual, C4.1. */
export function arm64Flow(code: Buffer, address: number): Flow | undefined {
  if (code.length < 4 || address % 4 !== 0) return undefined;
  const word = code.readInt32LE(0);
  const is = (mask: number, value: number) => (word & mask) === (value | 0);
  const relative = (lowestBit: number, bits: number) =>
    address + 4 * ((word << (32 - lowestBit - bits)) >> (32 - bits));
  const end = address + 4;
  if (is(0xffff_f000, 0xd65f_0000)) return { end, kind: 'return' };
  if (is(0xfeff_f000, 0xd61f_0000)) return { end, kind: 'computed' };
  if (is(0xfc00_0000, 0x1400_0000)) return { end, kind: 'jump', target: relative(0, 26) };
  // `b.cond` and `cbz`, then `tbz`
  if (is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000))
    return { end, kind: 'branch', target: relative(5, 19) };
  if (is(0x7e00_0000, 0x3600_0000)) return { end, kind: 'branch', target: relative(5, 14) };
  // `brk` and `udf`
  return { end, kind: is(0xffe0_001f, 0xd420_0000) || is(0xffff_0000, 0) ? 'trap' : 'next' };
}
