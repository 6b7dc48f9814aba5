import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { FrameTable } from '../../src/profile/frame-table.js';
import { aggregationsOf, recordsIn } from '../../src/store/window-log.js';
import { WindowWriter } from '../../src/store/window-writer.js';
import { ISOLATED, REPO, STACKPROBE, scratch, start, until } from '../support/cli.js';
import { encodeFolded } from '../support/folded.js';
import { foldedTotal } from '../support/profiles.js';

export const sum = (values) => values.reduce((total, value) => total + value, 0);

let workload: string | undefined;

/** The path of a program that spends its CPU time in `serve_requests`. */
export function busyService() {
  if (workload) return workload;
  workload = join(scratch(), 'busy-service');
  execFileSync('gcc', ['-O0', '-o', workload, join(REPO, 'test/workloads/busy-service.c')]);
  return workload;
}

function filesUnder(folder, pattern) {
  const files = existsSync(folder) ? readdirSync(folder, { recursive: true }) : [];
  return files.filter((file) => pattern.test(file)).map((file) => join(folder, file));
}

/** A window's folded text. An open one has no such file yet, so its text is made from its log. */
function textOf(window) {
  if (existsSync(`${window}.folded.gz`)) return gunzipSync(readFileSync(`${window}.folded.gz`)).toString();
  const writer = new WindowWriter(window);
  const records = recordsIn(readFileSync(`${window}.tree`));
  for (const [index, aggregation] of aggregationsOf(records, new FrameTable()).entries())
    writer.addStored(aggregation, records[index].description.totals);
  return encodeFolded(writer.profile.tree).toString();
}

/** Reads what the service has written under an output folder. */
export function outputsIn(folder) {
  const ending = /\.(tree|folded\.gz)$/;
  const windows = (kind = 'oncpu') => [
    ...new Set(filesUnder(join(folder, 'flamegraph', kind), ending).map((file) => file.replace(ending, ''))),
  ];
  const svgs = () => filesUnder(join(folder, 'stacktrace/oncpu'), /^[\d-]+\/\d{4}(-\d\d){5}.*\.svg$/);
  const statistics = () =>
    filesUnder(join(folder, 'logs'), /^stats-.*\.log$/)
      .sort()
      .flatMap((file) =>
        readFileSync(file, 'utf8')
          .split('\n')
          .slice(0, -1)
          .map((line) => JSON.parse(line)),
      );
  return {
    stored: (kind) => windows(kind).map(textOf).join(''),
    svgs,
    statistics,
    /** A window at a time, since a soak's stacks do not fit in one string. */
    storeTotal: (kind) => sum(windows(kind).map((window) => foldedTotal(textOf(window)))),
    svgTotal: () => sum(svgs().map((file) => Number(/data-total="(\d+)"/.exec(readFileSync(file, 'utf8'))[1]))),
    measuredTotal: () => sum(statistics().map(({ kinds }) => kinds.oncpu?.weight ?? 0)),
  };
}

/** With their pids out here. */
export function childrenOf(parent) {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      const status = /^\d/.test(pid) ? readFileSync(`/proc/${pid}/status`, 'utf8') : '';
      if (!status.includes(`\nPPid:\t${parent}\n`)) return [];
      return { pid: Number(pid), status, command: readFileSync(`/proc/${pid}/cmdline`, 'utf8') };
    } catch {
      return [];
    }
  });
}

/** The pid of a process's only child. */
export function childOf(parent) {
  return until(`a child of ${parent}`, () => childrenOf(parent)[0]?.pid);
}

/** Starts `run` beside one busy program, in a PID namespace of their own. `setUp` is shell code that runs there first. */
export async function startService(
  t,
  config,
  { folder = scratch(), args = [], setUp = '', env, program = STACKPROBE, isBusy = true } = {},
) {
  const configFile = join(scratch(), 'stackprobe.conf');
  writeFileSync(configFile, config);
  const command = [...program, 'run', '-c', configFile, ...(folder ? ['--output-dir', folder] : []), ...args];
  const script = `set -e; ${setUp}\n${isBusy ? 'nice -n 5 "$0" &' : ''} exec "$@"`;
  const { child, output, done } = start([...ISOLATED, 'sh', '-c', script, busyService(), ...command], { env });
  t.after(() => child.kill('SIGKILL'));
  const logged = (pattern) =>
    until(`${pattern} in the log`, () => {
      if (child.exitCode !== null && !pattern.test(output.stderr)) throw new Error(`it exited: ${output.stderr}`);
      return pattern.exec(output.stderr);
    });
  await logged(/profiling /);
  const pid = await childOf(child.pid);
  const outputs = outputsIn(folder);
  return {
    ...outputs,
    folder,
    pid,
    output,
    logged,
    /** Waits for this many more lines of statistics. */
    async aggregations(count) {
      const wanted = outputs.statistics().length + count;
      await until(`${count} aggregations`, () => outputs.statistics().length >= wanted);
    },
    /** Waits for a stack in the store. On a busy machine, tables and names take several short aggregations. */
    stores: (pattern, kind) => until(`${pattern} in the store`, () => pattern.test(outputs.stored(kind)), 120_000, 250),
    reload(text) {
      writeFileSync(configFile, text);
      process.kill(pid, 'SIGHUP');
    },
    stop(signal = 'SIGTERM') {
      process.kill(pid, signal);
      return done;
    },
  };
}
