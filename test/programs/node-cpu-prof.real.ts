// The TypeScript 5 compiler and an Express server, sampled by stackprobe and by Node's own profiler in the same run.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { NODES } from '../node/nodes.js';
import { REPO, scratch, start, until } from '../support/cli.js';
import { startRecord } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const KERNEL = needsKernel('npm', 'wrk');
const folder = scratch();
/** Node's profiler also counts the time that a thread waits for a CPU, so the server has one to itself. */
const onCpu = (cpu) => ['taskset', '-c', String(cpu)];
const SERVER = `const app = require('express')();
const items = Array.from({ length: 40 }, (_, id) => ({ id, name: 'item ' + id }));
app.get('/items/:kind', (request, response) => response.json(items.filter(({ id }) => id > request.query.from)));
const server = app.listen(0, '127.0.0.1', () => console.log('port ' + server.address().port));
setTimeout(process.exit, 15000);`;

/** The collector, and the writing of Node's profile. */
const NOT_IN_THEIRS = /CollectGarbage|IncrementalMarking|;node::RunAtExit;|;node::Environment::RunAtExitCallbacks;/;

function sharesOf(pairs) {
  const [shares, total] = [new Map(), pairs.reduce((sum, [, weight]) => sum + weight, 0)];
  for (const [key, weight] of pairs) shares.set(key, (shares.get(key) ?? 0) + (100 * weight) / total);
  return shares;
}

/** Node's profiler gives most methods no class. */
const keyOf = (name, file) => `${name.replace(/^\w+\./, '')} ${basename(file)}`;

/** Each sample goes to its innermost function that has a file. */
function theirShares({ nodes, samples }) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  for (const node of nodes) for (const child of node.children ?? []) byId.get(child).parent = node;
  const keyAt = ({ callFrame: { functionName, url, lineNumber, columnNumber }, parent }) =>
    url ? keyOf(functionName || `(anonymous:${lineNumber + 1}:${columnNumber + 1})`, url) : parent && keyAt(parent);
  return sharesOf(samples.map((id) => [keyAt(byId.get(id)), 1]).filter(([key]) => key));
}

function ourShares({ all }) {
  const pairs = all.flatMap(({ stack, weight }) => {
    const [, name, file] = [...stack.matchAll(/;([^;]+) \(([^;]*)\)_\[js\]/g)].at(-1) ?? [];
    return name && !NOT_IN_THEIRS.test(stack) ? [[keyOf(name, file), weight]] : [];
  });
  return sharesOf(pairs);
}

async function compare(t, node, args, { load, status } = {}) {
  execFileSync('npm', ['install', '--prefix', folder, '--ignore-scripts', 'typescript@5', 'express@5'], {
    stdio: 'pipe',
  });
  const profiling = ['--cpu-prof', `--cpu-prof-dir=${folder}`, '--cpu-prof-name=theirs.json'];
  const recording = startRecord(['--frequency', 1000, '--', ...(load ? onCpu(0) : []), node, ...profiling, ...args], {
    status,
  });
  await load?.(recording);
  const all = await recording.done;
  const main = all.only(/;_start;|\[truncated\]/);
  const [ours, theirs] = [ourShares(main), theirShares(JSON.parse(readFileSync(join(folder, 'theirs.json'), 'utf8')))];
  const heaviest = (shares) => [...shares].sort((a, b) => b[1] - a[1]).slice(0, 10);
  const rows = [...new Map([...heaviest(theirs), ...heaviest(ours)]).keys()].map((key) => [
    key,
    ours.get(key) ?? 0,
    theirs.get(key) ?? 0,
  ]);
  for (const [key, ...shares] of rows)
    t.diagnostic(`${key}: ${shares.map((share) => share.toFixed(1)).join('% here, ')}% by Node`);
  t.diagnostic(`${main.assertShare(/^(?!.*\[(truncated|unknown)\])/, 95).toFixed(1)}% whole and named`);
  assert.deepEqual(
    rows.filter(([, our, their]) => Math.abs(our - their) > 5),
    [],
  );
}

for (const node of NODES) {
  test(`the TypeScript 5 compiler on ${node}`, KERNEL, (t) => {
    const flags = [
      '--noEmit',
      '--target',
      'es2023',
      '--module',
      'nodenext',
      '--types',
      'node',
      '--typeRoots',
      join(REPO, 'node_modules/@types'),
    ];
    return compare(t, node, [
      join(folder, 'node_modules/typescript/lib/tsc.js'),
      ...flags,
      '--strict',
      join(REPO, 'src/profile/frames.ts'),
    ]);
  });

  test(`an Express server on ${node}`, KERNEL, (t) => {
    writeFileSync(join(folder, 'server.js'), SERVER);
    const load = async ({ output }) => {
      const [, port] = await until('the server', () => /port (\d+)/.exec(output.stdout));
      await start([...onCpu(1), 'wrk', '-t1', '-c8', '-d13', `http://127.0.0.1:${port}/items/a?from=3`]).done;
    };
    return compare(t, node, [join(folder, 'server.js')], { load });
  });
}
