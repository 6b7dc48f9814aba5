import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildUnwindTable } from '../../src/binary/unwind/table-builder.js';
import { encodeTable } from '../../src/binary/unwind/table-encoding.js';
import { dotnetShop } from '../dotnet/dotnets.js';
import { openElf, systemLibrary } from '../elf/fixtures.js';
import { SHOP } from '../node/nodes.js';
import { start } from '../support/cli.js';
import { build, startRecord, WORKLOADS } from '../support/recording.js';
import { withBpfTiming } from './bpf-timing.js';
import { spreadOf } from './measure-command.js';
import { costOf } from './process-cost.js';
import { standardLoad } from './standard-load.js';

/** `_start`, two of libc's, `main` and the leaf. */
const FRAMES_AROUND_RECURSION = 5;
/** Half an aggregation. A side starts empty, so the first samples have their stacks to store as well. */
const SAMPLING_S = 15;

async function repeatedOn(command, runs, measure) {
  const target = start(command);
  try {
    await sleep(3000);
    const results = [];
    while (results.length < runs) results.push(await measure(target.pid));
    return spreadOf(results);
  } finally {
    target.child.kill('SIGKILL');
  }
}

/** Caches are colder between rarer samples, so the rate matters. Ticks in other tasks are charged too. */
async function timeInBpf(pid, frequency = 100) {
  const recording = startRecord(['--frequency', frequency, '--pid', pid]);
  await recording.started();
  await sleep(SAMPLING_S * 1000);
  const { bpfMs } = costOf(recording.pid);
  recording.child.kill('SIGINT');
  const { accounting, all, total } = await recording.done;
  const frames = all.reduce((sum, { stack, weight }) => sum + (stack.split(';').length - 1) * weight, 0) / total;
  return { microseconds: (1000 * bpfMs) / accounting.samples, frames };
}

export function benchmarkSample({ runs = 3, dotnet }) {
  const [, java, python] = standardLoad();
  const native = (frames) => [build('recursion.c'), String(frames - FRAMES_AROUND_RECURSION), '1e9'];
  return withBpfTiming(async () => ({
    shallow6: await repeatedOn(native(6), runs, timeInBpf),
    recursive30: await repeatedOn(native(30), runs, timeInBpf),
    distinct30: await repeatedOn([build('chain.c')], runs, timeInBpf),
    distinct30At5000Hz: await repeatedOn([build('chain.c')], runs, (pid) => timeInBpf(pid, 5000)),
    recursive900: await repeatedOn(native(900), runs, timeInBpf),
    java: await repeatedOn(java, runs, timeInBpf),
    python: await repeatedOn(python, runs, timeInBpf),
    node: await repeatedOn([process.execPath, SHOP, 'callbacks'], runs, timeInBpf),
    ruby: await repeatedOn(['ruby', join(WORKLOADS, 'shop.rb'), 'blocks'], runs, timeInBpf),
    php: await repeatedOn(['php', join(WORKLOADS, 'shop.php'), 'callbacks'], runs, timeInBpf),
    dotnet: dotnet && (await repeatedOn(dotnetShop(dotnet, 'library'), runs, timeInBpf)),
  }));
}

/** From the spawn until the perf events are on, with every table loaded. The first sample is at most a period later. */
export function benchmarkStart({ runs = 5 }) {
  return repeatedOn(['sh', '-c', 'exec xz -c </dev/urandom >/dev/null'], runs, async (pid) => {
    const startMs = performance.now();
    const recording = startRecord(['--duration', 0.2, '--pid', pid]);
    await recording.started();
    const seconds = (performance.now() - startMs) / 1000;
    if ((await recording.done).total === 0) throw new Error('no sample was taken');
    return { seconds };
  });
}

export function benchmarkTables() {
  const libjvm = '/usr/lib/jvm/default-java/lib/server/libjvm.so';
  const node = process.report.getReport().sharedObjects.find((path) => /libnode/.test(path)) ?? process.execPath;
  const files = { libc: systemLibrary('libc.so.6'), python3: '/usr/bin/python3', libjvm, node };
  return Object.fromEntries(
    Object.entries(files).map(([name, path]) => {
      const [elf, startMs] = [openElf(path), performance.now()];
      const { words } = encodeTable(buildUnwindTable(elf));
      const buildMs = Math.round(performance.now() - startMs);
      return [
        name,
        { fileMb: Number((statSync(path).size / 2 ** 20).toFixed(1)), tableKb: words.byteLength >> 10, buildMs },
      ];
    }),
  );
}
