/** Options for a property test: a fixed seed, unless FUZZ_SEED and FUZZ_SCALE ask for another or a longer run. */
export function propertyRuns(runs = 200) {
  return { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: runs * Number(process.env.FUZZ_SCALE ?? 1) };
}
