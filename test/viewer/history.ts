import fc from 'fast-check';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { STACKPROBE, start, until } from '../support/cli.js';
import { aggregation, captured, DB, scratchSettings, stackOf, WEB } from '../support/profiles.js';

export const START = Date.parse('2026-03-01T03:00:00Z');
export const MARKUP = '<img src=x onerror=alert(1)>';
const ODD = { pid: 30, comm: MARKUP, service: MARKUP, namespace: MARKUP, pod: MARKUP, container: MARKUP };
export const at = (minutes) => new Date(START + minutes * 60_000).toISOString();

/**
 * An hour in windows of three minutes, with nothing from minute 15 to 21. At minute 30 nginx restarts in a new Pod,
 * with a slower `encode` and a faster `parse`. An aggregation has 30 s of CPU before that, and 36 s after.
 */
export async function writeHistory() {
  const settings = scratchSettings();
  const writer = new DiskWriter(settings);
  for (let index = 0; index < 120; index++) {
    if (index >= 30 && index < 42) continue;
    const isLate = index >= 60;
    const web = isLate ? { ...WEB, pid: 11, pod: 'web-1' } : WEB;
    const kinds = {
      oncpu: [
        [web, 'main;serve;encode', isLate ? 12e6 : 3e6],
        [web, 'main;serve;parse', isLate ? 12e6 : 15e6],
        [DB, 'main;query', 9e6],
        [ODD, MARKUP, 3e6],
      ],
      offcpu: [
        [web, 'main;epoll_wait;ep_poll_[k]', 20e6, 9],
        [DB, 'main;pthread_mutex_lock', 5e6, 2],
      ],
      memleak: [[DB, 'main;malloc', (index + 1) * 2 ** 20]],
    };
    for (const row of kinds.oncpu) row.push(row[2] / 10_000);
    const profiles = Object.entries(kinds).map(([kind, rows]) =>
      aggregation(kind, START + index * 30_000, 30_000, rows),
    );
    profiles[0].accounting.samples = profiles[0].tree.total / 10_000;
    await writer.write(profiles);
  }
  return settings;
}

export async function serve(dir, ...options) {
  const server = start([...STACKPROBE, 'serve', '--output-dir', dir, '--listen', '127.0.0.1:0', ...options]);
  const [, url, token] = await until('the viewer', () => /(http:\S+)\?token=(\S+)/.exec(server.output.stderr));
  return { url, token, stop: () => server.child.kill() && server.done };
}

/**
 * Windows of three minutes that each have tens of thousands of frames, most of them far too light to see. Half of the weight
 * ends in a library without symbols, and a hundred processes have one sample each.
 */
export async function writeLargeWindows(count) {
  const settings = scratchSettings();
  const writer = new DiskWriter(settings);
  const steps = fc.array(fc.nat(15), { minLength: 16, maxLength: 16 });
  for (let index = 0; index < count; index++) {
    const fromMs = START + index * 180_000;
    const samples = fc.sample(steps, { seed: index, numRuns: 4000, unbiased: true }).map((numbers, sample) => {
      const process = sample < 100 ? { ...DB, pid: 100 + sample } : sample % 3 ? WEB : DB;
      const frames = numbers.map((number, depth) => `f${depth}_${depth < 8 ? Math.clz32(number) : number}`);
      const user = stackOf(...frames, ...(sample % 2 ? ['libx.so+0x10'] : []));
      return { process, user, weight: 10_000, moments: [fromMs + 45 * sample, 1] };
    });
    const profile = captured('oncpu', fromMs, 180_000, samples);
    await writer.write([{ ...profile, buildIds: { 'libx.so': 'abcd' } }]);
  }
  return settings;
}
