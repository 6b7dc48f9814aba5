// V8's flags differ by version, and those of versions after 26 have not been checked.
//
// From Node 24, these flags leave Maglev as the only optimizer. There it makes a call of each `Math.imul`, of `DataView`'s
// methods for unsigned numbers, and of a typed array's `length` once Node has made a buffer in C++. The hottest loops do
// without those.

import { setFlagsFromString } from 'node:v8';

const nodeVersion = Number.parseInt(process.versions.node, 10);

/**
 * These have code optimized only once it is very hot, or else as soon as V8 does by default. From Node 24 a quicker optimizer,
 * Maglev, is always on, and the slower one does not pay even for the symbols of a large file.
 */
export function flagsForOptimizing(when: 'late' | 'soon'): string[] {
  if (nodeVersion === 20) return [`--interrupt-budget=${when === 'late' ? 2_000_000 : 135_168}`];
  if (nodeVersion >= 24 && nodeVersion <= 26) return ['--no-turbofan'];
  return nodeVersion <= 26 ? [`--invocation-count-for-turbofan=${when === 'late' ? 600_000 : 3000}`] : [];
}

/** A query has many loops and runs for seconds at most. The slower optimizer would add a quarter to its CPU, and save no time. */
export function tuneForQueries(): void {
  if (nodeVersion >= 24) for (const flag of flagsForOptimizing('late')) setFlagsFromString(flag);
}

/**
 * These suit a process that works in short bursts. Its code is kept rather than compiled again, and is optimized only if it
 * is really hot: by default, the optimizer takes more CPU than it saves. Its small heap is collected without waking other
 * threads.
 */
export function flagsForBursts(): string[] {
  const flags = ['--no-flush-bytecode', '--no-concurrent-marking', '--no-parallel-scavenge'];
  // One pause costs less than marking in steps. This also keeps V8 from collecting an idle heap again and again.
  flags.push('--no-incremental-marking');
  // A collection between bursts finds no object of many shapes, and would throw away the code that was compiled for them.
  flags.push('--retain-maps-for-n-gc=1000');
  // The heap is collected between bursts. Within one, it may treble before V8 does so too.
  flags.push('--heap-growing-percent=200');
  return nodeVersion <= 26 ? [...flags, ...flagsForOptimizing('late')] : [];
}

/**
 * Has V8 free short-lived buffers once they add up to 4 MB. By default, going through one large file would leave tens of
 * megabytes of them, as that makes too few objects to cause a collection.
 */
export const flagsForReadingFiles = (): string[] =>
  nodeVersion >= 24 && nodeVersion <= 26 ? ['--scavenger-max-new-space-capacity-mb=1'] : [];

const keptInstances: object[] = [];

/**
 * A collection that gives memory back ignores `--retain-maps-for-n-gc`. It throws away the compiled code for every class that
 * has no instance just then, so a class that is used only during a burst passes an empty one here.
 */
export function keepCompiledCodeOf(...instances: object[]): void {
  keptInstances.push(...instances);
}
