// OpenTelemetry's profiler can only profile a whole host, so it and stackprobe take turns inside a QEMU guest.
// Emulation slows the two by different factors; the figures are for comparing with each other alone.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { buildSync } from 'esbuild';
import { scratch } from '../support/cli.js';
import { WORKLOADS } from '../support/recording.js';
import { runInGuest } from '../vm/guest.js';
import { spreadOf } from './measure-command.js';
import { standardLoad } from './standard-load.js';
import { otelSamples, ourSamples, sharesOf } from './whole-stacks.js';

export async function benchmarkInGuest({ otel, runs = 3 }) {
  const driver = join(scratch(), 'driver.mjs');
  const entryPoints = [join(import.meta.dirname, 'guest-driver.ts')];
  buildSync({ entryPoints, outfile: driver, bundle: true, platform: 'node', format: 'esm' });
  const files = {
    otel,
    'driver.mjs': driver,
    load: dirname(standardLoad()[0][0]),
    'shop.py': join(WORKLOADS, 'shop.py'),
    'web-shop.cjs': join(WORKLOADS, 'web-shop.cjs'),
  };
  // The guest is ours, and so are its sysctls.
  const script = `echo 1 >/proc/sys/kernel/bpf_stats_enabled
    echo 'general = { cpu_budget_percent = 0 }' >settings
    nice -n 19 load/shapes 100000 & echo $! >/work/out/native
    nice -n 19 /usr/lib/jvm/java-17-openjdk-*/bin/java -Xmx256m -cp load Orders & echo $! >/work/out/java
    nice -n 19 python3.11 shop.py suspended & echo $! >/work/out/python
    nice -n 19 node web-shop.cjs & echo $! >/work/out/node
    node driver.mjs ${runs}`;
  const packages = ['openjdk-17-jre-headless', 'python3', 'libdw1'];
  const { status, output, outDir } = await runInGuest(script, { kernel: '6.12', files, packages, timeoutMs: 3600_000 });
  if (status !== 0) throw new Error(output);
  const read = (name) => JSON.parse(readFileSync(join(outDir, name), 'utf8'));
  const { stackprobe: ours, otel: theirs } = read('runs.json');
  const pids = Object.fromEntries(['native', 'java', 'python', 'node'].map((language) => [language, read(language)]));
  const figuresOf = ({ warmUpCpuPercent, windows }, samples) => ({
    warmUpCpuPercent,
    ...spreadOf(windows),
    stacks: sharesOf(samples, pids),
  });
  return {
    stackprobe: figuresOf(ours, await ourSamples(join(outDir, 'profiles'), ours.fromMs)),
    otel: figuresOf(theirs, theirs.messages.flatMap(otelSamples)),
  };
}
