// npm run bench -- [PART]... [OPTION]...; docs/performance.md has both.
import { cpus, release } from 'node:os';
import { parseArgs } from 'node:util';
import { benchmarkCommands } from './commands.js';
import { benchmarkCompilers } from './compilers.js';
import { benchmarkCost, benchmarkScale } from './cost.js';
import { benchmarkHistory } from './history.js';
import { benchmarkLatency } from './latency.js';
import { benchmarkRanges } from './long-ranges.js';
import { benchmarkManaged } from './managed.js';
import { benchmarkLeaks, benchmarkOffCpu } from './probe-costs.js';
import { benchmarkDiff, benchmarkRender } from './render.js';
import { benchmarkSample, benchmarkStart, benchmarkTables } from './sampling.js';

const text = { type: 'string' };
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    runs: text,
    flamegraph: text,
    load: text,
    node: text,
    waits: { type: 'boolean' },
    restart: { type: 'boolean' },
    'bcc-memleak': text,
    otel: text,
    dotnet: text,
    baseline: text,
    store: text,
  },
});
const options = {
  ...values,
  runs: values.runs && Number(values.runs),
  flamegraphPl: values.flamegraph,
  bccMemleak: values['bcc-memleak'],
};

const PARTS = {
  cost: () => benchmarkCost(options),
  compilers: () => benchmarkCompilers(options),
  latency: () => benchmarkLatency(options),
  managed: () => benchmarkManaged(options),
  sample: () => benchmarkSample(options),
  start: () => benchmarkStart(options),
  tables: benchmarkTables,
  offcpu: () => benchmarkOffCpu(options),
  memleak: () => benchmarkLeaks(options),
  render: () => ({ tenth: benchmarkRender({ runs: options.runs, stacks: 10_000 }), full: benchmarkRender(options) }),
  diff: () => ({ tenth: benchmarkDiff({ runs: options.runs, stacks: 100_000 }), full: benchmarkDiff(options) }),
  commands: () => benchmarkCommands(options),
  ranges: () => benchmarkRanges(options),
  history: () => benchmarkHistory(options),
  scale: () => benchmarkScale(options),
};

function print(name, value) {
  if (typeof value === 'number') print(name, String(Number(value.toPrecision(3))));
  else if (typeof value !== 'object') console.log(`${name.padEnd(56)} ${value ?? 'not run'}`);
  else if ('median' in value) print(name, `${value.median} (${value.min} to ${value.max})`);
  else for (const [key, inner] of Object.entries(value)) print(`${name}.${key}`, inner);
}

const unknown = positionals.filter((name) => !Object.hasOwn(PARTS, name));
if (unknown.length > 0) throw new Error(`there is no part ${unknown}; choose among ${Object.keys(PARTS).join(', ')}`);
console.log(`${cpus().length} × ${cpus()[0].model}, Linux ${release()}, Node ${process.version}; median (range)`);
for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS)) print(name, await PARTS[name]());
