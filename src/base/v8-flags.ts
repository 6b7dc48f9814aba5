/**
 * These suit a process that works in short bursts. Its code is kept rather than compiled again, and is optimized only if it
 * is really hot: by default, the optimizer takes more CPU than it saves. Its small heap is collected without waking other
 * threads. V8's flags differ by version, and those of later ones have not been checked.
 */
export function flagsForBursts({ hasLongJobs }: { hasLongJobs: boolean }): string[] {
  const nodeVersion = Number.parseInt(process.versions.node, 10);
  const flags = ['--no-flush-bytecode', '--no-concurrent-marking', '--no-parallel-scavenge'];
  // A collection between bursts finds no object of many shapes, and would throw away the code that was compiled for them.
  flags.push('--retain-maps-for-n-gc=1000');
  if (nodeVersion === 20) return [...flags, '--interrupt-budget=2000000'];
  // Maglev, the quicker of the two optimizers, is on from Node 24. The slower one would compile each long loop anew in each burst.
  const optimizing = nodeVersion >= 24 && !hasLongJobs ? '--no-turbofan' : '--invocation-count-for-turbofan=600000';
  return nodeVersion <= 26 ? [...flags, optimizing] : [];
}
