import { ROOT } from '../../src/profile/call-tree.js';
import { processFrames } from '../../src/profile/frames.js';
import { emptyProfile } from '../../src/profile/profile.js';

const DEPTH = 30;
const FUNCTIONS = 20_000;
const WORDS = 'cart order cache index query parse route token session buffer stream worker config price'.split(' ');
const NAMES = Array.from(
  { length: FUNCTIONS },
  (_, id) => `${WORDS[id % 14]}::${WORDS[(id >> 4) % 14]}::handle_${WORDS[(id >> 8) % 14]}_${id}`,
);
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
 */
export function generatedProfile(stacks, span, random) {
  const profile = { ...emptyProfile('oncpu'), host: 'generated', span, processes: PROCESSES };
  const { tree } = profile;
  const roots = PROCESSES.map((labels) => tree.path(processFrames(labels), ROOT));
  const nameIds = new Int32Array(FUNCTIONS);
  for (let distinct = 0; distinct < stacks; ) {
    const process = Math.floor(random() ** 2 * PROCESSES.length);
    let node = roots[process];
    for (let depth = 0, id = process; depth < DEPTH; depth++) {
      const callee = random() < 0.45 * (depth / DEPTH) ** 4 + 0.004 ? 1 + Math.floor(random() ** 2 * 3) : 0;
      id = (Math.imul(id * 4 + callee + depth * 100_003, 0x9e3779b1) >>> 8) % FUNCTIONS;
      nameIds[id] ||= tree.intern(NAMES[id]);
      node = tree.childById(node, nameIds[id]);
    }
    if (tree.selfOf(node) === 0) distinct++;
    tree.add(node, 10_000);
  }
  return profile;
}
