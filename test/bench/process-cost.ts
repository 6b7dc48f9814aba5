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

/** A process's CPU time includes the kernel's work for it, ended threads, and children that it has reaped. */
function ownCost(pid) {
  const [stat, status] = ['stat', 'status'].map((name) => readFileSync(`/proc/${pid}/${name}`, 'latin1'));
  const ticks = stat.split(') ').at(-1).split(' ').slice(11, 15);
  const megabytes = (key) => field(status, key) / 1024;
  return {
    cpuMs: (ticks.reduce((sum, value) => sum + Number(value), 0) * 1000) / TICKS_PER_SECOND,
    childrenCpuMs: ((Number(ticks[2]) + Number(ticks[3])) * 1000) / TICKS_PER_SECOND,
    residentMb: megabytes('VmRSS'),
    privateMb: megabytes('RssAnon'),
    peakMb: megabytes('VmHWM'),
  };
}

const helpersOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, 'latin1');

function costUnlessGone(pid) {
  try {
    return ownCost(pid);
  } catch {
    return undefined;
  }
}

/** What a process and the helpers that it has now have cost so far. */
export function costOf(pid) {
  const helpers = helpersOf(pid);
  const costs = [ownCost(pid), ...helpers.split(' ').flatMap((helper) => (helper && costUnlessGone(helper)) || [])];
  // A helper that ended meanwhile would be counted twice or not at all.
  if (helpers !== helpersOf(pid)) return costOf(pid);
  const sums = Object.keys(costs[0]).map((key) => [key, costs.reduce((sum, cost) => sum + cost[key], 0)]);
  return {
    ...Object.fromEntries(sums),
    ownCpuMs: costs[0].cpuMs - costs[0].childrenCpuMs,
    ownPrivateMb: costs[0].privateMb,
    atMs: performance.now(),
    bpfMs: sumOver(pid, 'prog_id', 'run_time_ns') / 1e6,
    mapsMb: sumOver(pid, 'map_id', 'memlock') / 2 ** 20,
  };
}

/** CPU as a percentage of one core between two readings, and memory at the second. */
export function costBetween(before, after) {
  const percent = (key) => (100 * (after[key] - before[key])) / (after.atMs - before.atMs);
  const [userCpuPercent, bpfCpuPercent] = [percent('cpuMs'), percent('bpfMs')];
  const { residentMb, privateMb, peakMb, mapsMb } = after;
  return {
    userCpuPercent,
    bpfCpuPercent,
    totalCpuPercent: userCpuPercent + bpfCpuPercent,
    residentMb,
    privateMb,
    peakMb,
    mapsMb,
  };
}
