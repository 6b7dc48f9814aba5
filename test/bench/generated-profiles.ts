import { ROOT } from '../../src/profile/call-tree.js';
import { processFrames } from '../../src/profile/frames.js';
import { emptyProfile } from '../../src/profile/profile.js';
import { Times } from '../../src/profile/times.js';

const DEPTH = 30;
const FUNCTIONS = 20_000;
const WORDS = 'cart order cache index query parse route token session buffer stream worker config price'.split(' ');
const NAMES = Array.from(
  { length: FUNCTIONS },
  (_, id) => `${WORDS[id % 14]}::${WORDS[(id >> 4) % 14]}::handle_${WORDS[(id >> 8) % 14]}_${id}`,
);
const ROWS = NAMES.map((name, id) => ({
  kind: 'native',
  name,
  file: `/src/shop/${WORDS[id % 14]}/${WORDS[(id >> 4) % 14]}.cpp`,
  module: '/usr/bin/shop',
  buildId: 'ab'.repeat(20),
}));
const THREADS = 4;
const LEAF_PLACES = 8;
const PROCESSES = Array.from({ length: 20 }, (_, id) => {
  const container = `${WORDS[id % 14]}${id}`;
  return {
    pid: 1000 + id,
    comm: container,
    service: `shop/${container}`,
    namespace: 'shop',
    pod: `${container}-0`,
    container,
  };
});

export function seededRandom(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/**
 * A profile of this many distinct stacks, 30 frames deep. Each is a random walk down a fixed call graph that branches
 * more towards its leaves, so hot stacks recur from one profile to the next while rare ones keep being new.
 * With a span, every frame has its line and address too, and every sample its time and thread.
 */
export function generatedProfile(stacks, span, random) {
  const profile = { ...emptyProfile('oncpu'), host: 'generated', span, processes: PROCESSES };
  const { tree } = profile;
  const roots = PROCESSES.map((labels) => tree.path(processFrames(labels), ROOT));
  const nameIds = new Int32Array(FUNCTIONS);
  const [seen, detail] = [new Set(), seededRandom(span?.fromMs ?? 0)];
  const samples = [];
  while (seen.size < stacks) {
    const process = Math.floor(random() ** 2 * PROCESSES.length);
    let [node, path] = [roots[process], String(process)];
    const enter = (id, place) => {
      nameIds[id] ||= span ? tree.frames.internRow(ROWS[id]) : tree.intern(NAMES[id]);
      const frame = span
        ? tree.frames.placeIn(nameIds[id], 20 * (id % 97) + place + 1, 0x10000 + 512 * id + 37 * place)
        : nameIds[id];
      node = tree.childById(node, frame);
    };
    let id = process;
    for (let depth = 0; depth < DEPTH; depth++) {
      const callee = random() < 0.45 * (depth / DEPTH) ** 4 + 0.004 ? 1 + Math.floor(random() ** 2 * 3) : 0;
      if (depth > 0) enter(id, callee);
      id = (Math.imul(id * 4 + callee + depth * 100_003, 0x9e3779b1) >>> 8) % FUNCTIONS;
      path += callee;
    }
    enter(id, 4 + Math.floor(detail() ** 2 * LEAF_PLACES));
    seen.add(path);
    tree.add(node, 10_000, span ? 1 : 0);
    samples.push([node, 1000 * process + 1 + Math.floor(detail() * THREADS)]);
  }
  if (!span) return profile;
  const times = new Times(100);
  const moments = samples.map(([node, thread]) => [
    span.fromMs + 100 * Math.floor((detail() * (span.untilMs - span.fromMs)) / 100),
    node,
    thread,
  ]);
  for (const [atMs, node, thread] of moments.sort(([a], [b]) => a - b)) times.note(atMs, node, thread, 10_000);
  return { ...profile, times, accounting: { ...profile.accounting, samples: samples.length } };
}
