// Runs the function that its argument names, over and over, until it is killed.
const { execFileSync } = require('node:child_process');
const { writeSync } = require('node:fs');
const { stat } = require('node:fs/promises');
const { runInThisContext } = require('node:vm');
const { isMainThread, Worker } = require('node:worker_threads');

const kept = new Array(20_000).fill();
let sink = 0;

function burn(rounds) {
  let sum = 1;
  for (let i = 0; i < rounds; i++) sum = (Math.imul(sum, 31) + i) | 0; // hot
  return sum;
}

class Cart {
  sixty(rounds) {
    return burn(6 * rounds);
  }
  thirty(rounds) {
    return burn(3 * rounds);
  }
  ten(rounds) {
    return burn(rounds);
  }
  total(rounds) {
    return this.sixty(rounds) ^ this.thirty(rounds) ^ this.ten(rounds);
  }
}

/** One function, f, which counts its argument down to zero. */
const COUNTDOWN = '0061736d0100000001050160017f0003020100070501016600000a10010e000340200041016b22000d000b0b';
const wasm = globalThis.WebAssembly && new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(COUNTDOWN, 'hex')));
const text = 'ab'.repeat(5000);

const WAYS = {
  shares() {
    sink ^= new Cart().total(2000);
  },
  littering() {
    for (let i = 0; i < 400; i++) kept[(sink++ >>> 0) % kept.length] = new Array(40).fill(i);
    WAYS.shares();
  },
  callbacks() {
    [3, 1, 2].sort((one, other) => burn(20_000) * 0 + one - other);
    JSON.stringify({ toJSON: () => burn(40_000) });
  },
  foreign() {
    sink ^= /(a|b)+c/y.test(text);
    wasm.exports.f(100_000);
  },
  blocking() {
    execFileSync('sleep', ['0.2']);
  },
  /** Each function is called only by the lane that its number gives, so a wrong name shows. */
  churn() {
    const n = sink++;
    const source = `(function outer_${n}() { return inner_${n}(); function inner_${n}() {
      let sum = 0; for (let i = 0; i < 20000; i++) sum = (sum * 31 + i) | 0; return sum; } })`;
    LANES[n % 3](runInThisContext(source, `made_${n}.js`));
    if (n % 50 === 0) globalThis.gc();
  },
};
const repeat = (made) => Array.from({ length: 300 }, made).length;
const LANES = Object.values({ lane0: (f) => repeat(f), lane1: (f) => repeat(f), lane2: (f) => repeat(f) });

function main(way) {
  writeSync(1, 'ready\n');
  for (;;) WAYS[way]();
}

if (process.argv[2] === 'workers' && isMainThread)
  for (const way of ['shares', 'callbacks']) new Worker(__filename, { argv: [way] });
// From a promise, so that none of Node's own JavaScript is below it.
else stat('/').then(() => main(process.argv[2]));
