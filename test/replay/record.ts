// Records a few moments of a workload for the replay tests. It needs root, on x86-64:
//   node --import tsx test/replay/record.ts NAME (JDK_FOLDER [JAVA_ARGUMENT...] | DOTNET | INTERPRETER [FLAG...])
import { cpSync, openSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { serialize } from 'node:v8';
import { brotliCompressSync } from 'node:zlib';
import { descriptorSource } from '../../src/base/byte-source.js';
import { lastAtOrBelow } from '../../src/base/typed-arrays.js';
import { buildUnwindTable } from '../../src/binary/unwind/table-builder.js';
import { encodeTable } from '../../src/binary/unwind/table-encoding.js';
import { HOTSPOT, structsOf } from '../../src/runtimes/hotspot/hotspot.js';
import { RUNTIMES } from '../../src/runtimes/registry.js';
import { buildShop, DOTNET_ENVIRONMENT } from '../dotnet/dotnets.js';
import { openElf } from '../elf/fixtures.js';
import { jdkAt } from '../java/jdks.js';
import { scratch, start, until } from '../support/cli.js';
import { WORKLOADS } from '../support/recording.js';
import { attach, memoryOf, RECORDINGS, stackOf, walk } from './scene.js';

/** The first are of interpreted code, and the later ones of compiled code. */
const PAUSES_MS = [1, 20, 300, 1000, 300];
const LINE_BYTES = 64;

function mappingsOf(pid) {
  const lines = readFileSync(`/proc/${pid}/maps`, 'utf8').matchAll(/^(\w+)-(\w+) ..x. (\w+) \S+ \d+ +(\/.*)?/gm);
  return [...lines].flatMap(([line, ...fields]) => {
    const isShared = line.includes('xs ');
    const [start, end, offset] = fields.slice(0, 3).map((digits) => Number.parseInt(digits, 16));
    const [elf, name] =
      fields[3] && !isShared && !fields[3].endsWith('.dll') ? [openElf(fields[3]), basename(fields[3])] : [];
    const runtime =
      elf && RUNTIMES.map(({ id, recognize }) => ({ id, binary: recognize(elf, name) })).find(({ binary }) => binary);
    const rows = elf && buildUnwindTable(elf);
    const segment = elf?.codeSegments[0];
    if (runtime) runtime.loadBias = start - offset + segment.offset - segment.address;
    return end < 2 ** 48
      ? { start, end, offset, name, rows, table: rows && encodeTable(rows), runtime, holdsRuntime: !!runtime, isShared }
      : [];
  });
}

/** The bytes of these ranges, joined where they touch. */
function piecesOf(ranges, memory) {
  const joined = [];
  for (const [address, length] of ranges.sort(([a], [b]) => a - b)) {
    if (joined.at(-1)?.[1] >= address) joined.at(-1)[1] = Math.max(joined.at(-1)[1], address + length);
    else joined.push([address, address + length]);
  }
  return joined.map(([from, to]) => [from, Buffer.from(memory.read(from, to - from))]);
}

/** Names are read by whole pages. This blanks the parts that neither they nor the walk needed. */
function blankUnused(pieces, walked, isSame) {
  const blank = (address, bytes) => {
    const kept = Buffer.from(bytes);
    const isWalked = walked.some(([at, length]) => at < address + bytes.length && at + length > address);
    if (!isWalked && bytes.fill(0) && isSame()) return;
    kept.copy(bytes);
    const half = bytes.length >> 1;
    if (bytes.length > LINE_BYTES)
      for (const [from, to] of [[0, half], [half]]) blank(address + from, bytes.subarray(from, to));
  };
  for (const [address, bytes] of pieces) blank(address, bytes);
}

function momentOf(threadId, live, mappings) {
  const [ranges, looked] = [[], new Map()];
  const memory = {
    ...live,
    read: (address, length) => [live.read(address, length), ranges.push([address, length])][0],
  };
  const { id, binary, loadBias } = mappings.find(({ runtime }) => runtime).runtime;
  const all = id === HOTSPOT.id && structsOf(binary, { memory: live, loadBias });
  const noted = (name) => (all.has(name) ? looked.set(name, all.get(name)) : looked);
  const structs = { has: (name) => noted(name).has(name), get: (name) => noted(name).get(name) };
  const { layout, state } = attach({ id, binary, loadBias, structs }, memory);
  // A version that is not tested yet is also checked against its first thread.
  if (binary.minor >= 13) attach({ id, binary: { ...binary, minor: 99 }, loadBias }, memory);
  const runtime = all ? { id, structs: looked } : { id, binary, loadBias };
  const { frames, reads, addresses, registers, end } = walk({ runtime, layout, mappings }, threadId);
  const needed = [...ranges, ...reads];
  const stack = stackOf(frames, { runtime, state, mappings }, memory);
  const pieces = piecesOf([...ranges, ...reads], live);
  blankUnused(pieces, needed, () => stackOf(frames, { runtime, state, mappings }, memoryOf(pieces)) === stack);

  const kept = mappings.map(({ rows, table, runtime: _, ...mapping }) => {
    const offsets = addresses
      .filter((address) => rows && address >= mapping.start && address < mapping.end)
      .map((address) => address - mapping.start + mapping.offset);
    const ruleAt = (offset) => rows.rules[rows.ruleIndexes[lastAtOrBelow(rows.offsets, offset)]];
    return { ...mapping, rules: [...new Set(offsets)].sort((a, b) => a - b).map((offset) => [offset, ruleAt(offset)]) };
  });
  console.log(end, stack.replace(/([^;]+;)\1+/g, '$1').slice(0, 1500));
  return { runtime, mappings: kept, registers, pieces, stack };
}

// A copy, so that the checkout's path stays out of the recording.
const [name, path, ...rest] = process.argv.slice(2);
const [language] = name.split('-');
const SCRIPTS = { node: ['shop.cjs', 'shares'], ruby: ['shop.rb', 'shares'], php: ['shop.php', 'shares'] };
const [workload, ...args] = SCRIPTS[language] ?? ['lines.py'];
const script = join(scratch(), 'workloads', workload);
cpSync(join(WORKLOADS, workload), script);
const COMPILED = {
  jdk: () => jdkAt(path).command(...(rest.length > 0 ? rest : ['demo.Lines'])),
  dotnet: () => [...buildShop(path), 'shares'],
};
const command = COMPILED[language]?.() ?? [path, ...rest, script, ...args];
const { pid, child, output } = start(command, { env: DOTNET_ENVIRONMENT });
try {
  await until('the workload', () => output.stdout.includes('ready'));
  child.kill('SIGSTOP');
  const [mappings, memory] = [
    mappingsOf(pid),
    descriptorSource(openSync(`/proc/${pid}/mem`, 'r'), Number.MAX_SAFE_INTEGER),
  ];
  const ranNs = (id) => Number.parseInt(readFileSync(`/proc/${pid}/task/${id}/schedstat`, 'utf8'), 10);
  const isWorker = (id) => !/Compiler|GC|VM|\.NET/.test(readFileSync(`/proc/${pid}/task/${id}/comm`, 'utf8'));
  const moments = [];
  for (const pauseMs of PAUSES_MS) {
    child.kill('SIGCONT');
    await sleep(pauseMs);
    child.kill('SIGSTOP');
    const [busiest] = readdirSync(`/proc/${pid}/task`)
      .filter(isWorker)
      .sort((a, b) => ranNs(b) - ranNs(a));
    moments.push(momentOf(busiest, memory, mappings));
  }
  writeFileSync(join(RECORDINGS, `${name}.br`), brotliCompressSync(serialize(moments)));
} finally {
  child.kill('SIGKILL');
}
