/**
 * These suit a process that works in short bursts. Its code is kept rather than compiled again, and is optimized only if it
 * is really hot: by default, the optimizer takes more CPU than it saves. Its small heap is collected without waking other
 * threads. V8's flags differ by version, and those of later ones have not been checked.
 */
export function flagsForBursts(nodeVersion: number = Number.parseInt(process.versions.node, 10)): string[] {
  const common = ['--no-flush-bytecode', '--no-concurrent-marking', '--no-parallel-scavenge'];
  // A collection between bursts finds no object of many shapes, and would throw away the code that was compiled for them.
  common.push('--retain-maps-for-n-gc=1000');
  if (nodeVersion === 20) return [...common, '--interrupt-budget=2000000'];
  return nodeVersion <= 26 ? [...common, '--invocation-count-for-turbofan=600000'] : [];
}
