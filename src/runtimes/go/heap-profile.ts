// Go samples its own allocations into a list of buckets, one for each stack and size; see its src/runtime/mprof.go.
import { readU64 } from '../../base/byte-cursor.js';
import { PagedSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';
import type { RuntimeTarget } from '../runtime.js';
import { type GoProgram, type GoStack, stackOf } from './go-program.js';

const BUCKET = { next: 8, type: 16, size: 32, depth: 40, bytes: 48 };
const MEMORY_BUCKET = 1;
/** A `memRecord` has the counts as of the last collection, and then those of three cycles still to be published. */
const CYCLE = { allocations: 0, frees: 8, bytes: 32 };
const CYCLES = [0, 1, 2, 3];
const MAX_BUCKETS = 200_000;
const MAX_DEPTH = 1100;
const MAX_FRAMES = 4_000_000;
/** Go keeps at least this many frames of a stack. A shorter one that lacks the root was on a system stack. */
const LEAST_KEPT_DEPTH = 32;

export interface HeapBucket extends GoStack {
  /** A bucket is never moved or freed. */
  address: number;
  /** The bytes that one sample stands for. */
  sampleBytes: number;
  /** These count samples: all so far, and those that the last collection left. */
  allocated: number;
  inUse: number;
}

/** Gives nothing if the profile is off, as the linker leaves it in a program that has no way to read it. */
export function readHeapProfile(program: GoProgram, { memory, loadBias }: RuntimeTarget): HeapBucket[] | undefined {
  const pages = new PagedSource(memory, 4096, 64);
  const rate = pages.word(loadBias + program.profileRate);
  if (rate === 0) return undefined;
  const buckets: (HeapBucket & { unfreed: number })[] = [];
  let [hasCollected, frames] = [false, 0];
  for (let address = pages.word(loadBias + program.buckets), count = 0; address !== 0; count++) {
    const head = pages.read(address, BUCKET.bytes);
    const [size, depth] = [readU64(head, BUCKET.size), readU64(head, BUCKET.depth)];
    if (readU64(head, BUCKET.type) !== MEMORY_BUCKET || size === 0 || depth > MAX_DEPTH)
      throw new FormatError("Go's heap profile has an unknown layout");
    frames += depth;
    if (count >= MAX_BUCKETS || frames > MAX_FRAMES)
      throw new FormatError(`Go's heap profile has over ${MAX_BUCKETS} stacks or ${MAX_FRAMES} frames`);
    const body = pages.read(address + BUCKET.bytes, 8 * depth + CYCLES.length * CYCLE.bytes);
    const [allocations, frees] = [CYCLE.allocations, CYCLE.frees].map((field) =>
      CYCLES.map((cycle) => readU64(body, 8 * depth + cycle * CYCLE.bytes + field)),
    );
    const [allocated, freed] = [allocations, frees].map((counts) => counts.reduce((sum, each) => sum + each));
    const returns = Array.from({ length: depth }, (_, index) => readU64(body, 8 * index));
    const { offsets = [], isCut = true } = stackOf(program, loadBias, returns) ?? {};
    hasCollected ||= allocations[0] > 0;
    buckets.push({
      ...{ address, offsets, allocated },
      isCut: isCut && (depth >= LEAST_KEPT_DEPTH || offsets.length === 0),
      sampleBytes: rate === 1 ? size : size / -Math.expm1(-size / rate),
      inUse: Math.max(0, allocations[0] - frees[0]),
      unfreed: Math.max(0, allocated - freed),
    });
    address = readU64(head, BUCKET.next);
  }
  // Until its first collection, Go's own profile also counts all that was allocated.
  return buckets.map(({ unfreed, ...bucket }) => (hasCollected ? bucket : { ...bucket, inUse: unfreed }));
}
