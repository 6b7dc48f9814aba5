// A made-up store with times, lines and wakers, whose steady noise is that of sampling.
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { seededRandom } from '../bench/generated-profiles.js';
import { captured, DB, scratchSettings, stackOf, WEB } from './profiles.js';

export const START = Date.parse('2026-03-01T03:00:00Z');
export const second = (seconds) => new Date(START + seconds * 1000).toISOString();
export const MINUTES = 10;
export const PLANTED = { burst: [131.2, 133.2], stall: [250, 256], step: [400, 600], growth: [180, 600] };

const own = (name, line) => ({ name, line, module: '/srv/shop/bin/shop', file: '/src/shop/web.c' });
const library = (name) => ({ name, module: '/usr/lib/libc.so.6' });
const STACKS = {
  parse: stackOf(own('main', 3), own('parse', 10)),
  encode: stackOf(own('main', 4), own('encode', 20), library('memcpy')),
  reindex: stackOf(own('main', 5), own('reindex', 30), library('qsort')),
  audit: stackOf(own('main', 6), own('audit', 40)),
  unlock: stackOf(own('main', 6), own('audit', 41), library('pthread_mutex_unlock')),
  commit: stackOf(own('main', 7), own('commit', 50), library('pthread_mutex_lock')),
  idle: stackOf(own('main', 8), library('epoll_wait')),
  cache: stackOf(own('main', 9), own('cache', 60), library('malloc')),
  remember: stackOf(own('main', 9), own('remember', 70), library('malloc')),
};

/** Without incidents it is steady throughout. */
export async function writeIncidents({ seed = 1, isQuiet = false, config = '' } = {}) {
  const [settings, random] = [scratchSettings(config), seededRandom(seed)];
  const writer = new DiskWriter(settings);
  const during = (name, at) => !isQuiet && at >= PLANTED[name][0] - 0.01 && at < PLANTED[name][1] - 0.01;
  for (let first = 0; first < 60 * MINUTES; first += 30) {
    const spread = (slots, weightAt) => {
      const times = Array.from({ length: slots }, (_, slot) => first + (30 * slot) / slots);
      const pairs = times.map((at) => [Math.round(START + 1000 * at), weightAt(at)]).filter(([, weight]) => weight > 0);
      return { moments: pairs.flat(), weight: pairs.reduce((sum, [, weight]) => sum + weight, 0) };
    };
    const running = (process, stack, coresAt, threadId = process.pid) => {
      const samples = (at) => Array.from({ length: 10 }).filter(() => random() < coresAt(at)).length;
      const { moments, weight } = spread(300, (at) => 10_000 * samples(at));
      return { process, user: STACKS[stack], threadId, moments, weight, events: weight / 10_000 };
    };
    const stalls = Array.from({ length: 30 }, (_, at) => first + at).filter((at) => during('stall', at));
    const waker = { process: DB, user: STACKS.unlock };
    const kinds = {
      oncpu: [
        running(WEB, 'parse', () => 0.3),
        running(WEB, 'encode', (at) => (during('step', at) ? 0.4 : 0.1)),
        running(WEB, 'reindex', (at) => Number(during('burst', at))),
        running(DB, 'audit', () => 0.2, 21),
      ],
      offcpu: [
        { process: DB, user: STACKS.idle, ...spread(30, () => 900_000 + Math.round(100_000 * random())) },
        {
          ...{ process: DB, user: STACKS.commit },
          ...spread(30, (at) => (during('stall', at) ? 1e6 : Math.round(5000 * random()))),
          longWaits: stalls.map((at) => {
            const fromMs = START + 1000 * at;
            return { fromMs, untilMs: fromMs + 1000, threadId: 20, wakerThreadId: 21, waker };
          }),
        },
      ],
      memleak: [
        { process: WEB, user: STACKS.cache, weight: Math.round(50e6 + 1e6 * random()) },
        { process: WEB, user: STACKS.remember, weight: during('growth', first) ? 1e5 * (first + 30 - 180) : 0 },
      ],
    };
    const aggregations = Object.entries(kinds).map(([kind, samples]) =>
      captured(kind, START + 1000 * first, 30_000, samples),
    );
    const deploy = { event: 'deploy', timeMs: START + 1000 * PLANTED.step[0], process: WEB };
    if (during('step', first + 30) && !during('step', first))
      aggregations[0].events = { lives: [deploy], cpuWaits: [] };
    await writer.write(aggregations);
  }
  await writer.flush();
  return settings;
}
