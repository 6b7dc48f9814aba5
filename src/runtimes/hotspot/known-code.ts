import type { CompiledMethod } from './compiled-method.js';

/** For each of two generations, and for all JVMs together. */
const GENERATION_BYTES = 4 << 20;
const ENTRY_BYTES = 96;

interface Entry {
  where: number;
  code: CompiledMethod;
}

class Generation {
  bytes = 0;
  readonly byOwner = new WeakMap<object, Map<number, Entry>>();
  readonly names = new Map<string, string>();
}

/** One number for both, which spares a string for each frame. The rare two that collide displace each other. */
const keyOf = (where: number, check: number): number => where + check * 2 ** 24;

/**
 * The code that has been read from the JVMs. When the young generation is full it becomes the old one, and whatever
 * was not used during its time is dropped; that costs a lookup less than keeping the exact order of use.
 */
export class KnownCode {
  private young = new Generation();
  private old = new Generation();

  constructor(private readonly generationBytes = GENERATION_BYTES) {}

  get(owner: object, where: number, check: number): CompiledMethod | undefined {
    const key = keyOf(where, check);
    const young = this.young.byOwner.get(owner)?.get(key);
    if (young?.where === where) return young.code;
    const old = this.old.byOwner.get(owner)?.get(key);
    return old?.where === where ? this.add(owner, where, check, old.code) : undefined;
  }

  add(owner: object, where: number, check: number, code: CompiledMethod): CompiledMethod {
    if (this.young.bytes > this.generationBytes) [this.old, this.young] = [this.young, new Generation()];
    const { young } = this;
    const entries = young.byOwner.get(owner) ?? new Map<number, Entry>();
    young.byOwner.set(owner, entries.set(keyOf(where, check), { where, code }));
    young.bytes += ENTRY_BYTES + code.bytes;
    // A method is inlined into many others, which all share one copy of its name.
    code.frames.forEach((name, index) => {
      const shared = young.names.get(name);
      if (shared) code.frames[index] = shared;
      else {
        young.names.set(name, name);
        young.bytes += ENTRY_BYTES + name.length;
      }
    });
    return code;
  }
}
