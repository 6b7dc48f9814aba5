import { libc } from './libc.js';

// These are from glibc's <malloc.h>.
const M_TRIM_THRESHOLD = -1;
const M_MMAP_THRESHOLD = -3;
const M_ARENA_MAX = -8;
const MMAP_FROM_BYTES = 128 << 10;
const MAX_FREE_TOP_BYTES = 256 << 10;

/** musl has neither function, and needs neither. */
function ofGlibc(declaration: string): ((...numbers: number[]) => number) | undefined {
  try {
    return libc.func(declaration);
  } catch {
    return undefined;
  }
}

const mallocTrim = ofGlibc('int malloc_trim(size_t keepBytes)');

/** Hands the C heap's free pages back to the kernel. */
export function returnFreedMemory(): void {
  mallocTrim?.(0);
}

/** Left alone, glibc gives each thread a heap, and soon keeps even large buffers there after they are freed. */
export function keepOneCHeap(): void {
  const mallopt = ofGlibc('int mallopt(int parameter, int value)');
  mallopt?.(M_ARENA_MAX, 1);
  mallopt?.(M_MMAP_THRESHOLD, MMAP_FROM_BYTES);
  // Node's start has raised this to megabytes, which each thread that has a heap already would keep.
  mallopt?.(M_TRIM_THRESHOLD, MAX_FREE_TOP_BYTES);
}
