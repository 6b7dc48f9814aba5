import { readdirSync, readFileSync } from 'node:fs';

const TICKS_PER_SECOND = 100;

const readAll = (folder) =>
  readdirSync(folder).map((entry) => {
    try {
      return readFileSync(`${folder}/${entry}`, 'latin1');
    } catch {
      return '';
    }
  });
const field = (text, key) => Number(new RegExp(`^${key}:\\s*(\\d+)`, 'm').exec(text)?.[1] ?? 0);

/** The sum of a field over a process's BPF programs or maps, each counted once however many descriptors it has. */
function sumOver(pid, idKey, key) {
  const infos = readAll(`/proc/${pid}/fdinfo`).filter((text) =>
    new RegExp(`^${idKey.replace('id', 'type')}:`, 'm').test(text),
  );
  return [...new Map(infos.map((text) => [field(text, idKey), field(text, key)])).values()].reduce(
    (sum, value) => sum + value,
    0,
  );
}

/** What a process has cost so far. Its CPU time includes the kernel's work for it, ended threads and children. */
export function costOf(pid) {
  const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
  const ticks = stat
    .slice(stat.lastIndexOf(')') + 2)
    .split(' ')
    .slice(11, 15);
  const status = readFileSync(`/proc/${pid}/status`, 'latin1');
  return {
    atMs: performance.now(),
    cpuMs: (ticks.reduce((sum, value) => sum + Number(value), 0) * 1000) / TICKS_PER_SECOND,
    bpfMs: sumOver(pid, 'prog_id', 'run_time_ns') / 1e6,
    residentMb: field(status, 'VmRSS') / 1024,
    peakMb: field(status, 'VmHWM') / 1024,
    mapsMb: sumOver(pid, 'map_id', 'memlock') / 2 ** 20,
  };
}

/** CPU as a percentage of one core between two readings, and memory at the second. */
export function costBetween(before, after) {
  const percent = (key) => (100 * (after[key] - before[key])) / (after.atMs - before.atMs);
  const [userCpuPercent, bpfCpuPercent] = [percent('cpuMs'), percent('bpfMs')];
  const { residentMb, peakMb, mapsMb } = after;
  return { userCpuPercent, bpfCpuPercent, totalCpuPercent: userCpuPercent + bpfCpuPercent, residentMb, peakMb, mapsMb };
}
