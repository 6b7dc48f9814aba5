// A process that parses targets' files and memory for the service. It has no privileges, and the service may abandon
// it at any moment, since a read from a hung mount cannot be killed.
import '../base/no-debugger.js';
import { closeSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { FormatError, messageOf } from '../base/errors.js';
import { giveWay, ignoreGroupSignals } from '../base/side-process.js';
import { flagsForBursts, flagsForOptimizing, flagsForReadingFiles } from '../base/v8-flags.js';
import { loadSandbox } from '../binary/symbols/sandboxed-demangler.js';
import { keepOneCHeap, returnFreedMemory } from '../linux/c-heap.js';
import { receiveDescriptors } from '../linux/descriptor-channel.js';
import { GarbageCollector } from '../linux/garbage-collector.js';
import { PAGE_BYTES } from '../linux/libc.js';
import { limitGrowth } from '../linux/memory-limit.js';
import { dieWithParent, dropPrivileges } from '../linux/privileges.js';
import { readProc } from '../linux/procfs.js';
import { reasonOf } from '../profile/unnamed-causes.js';
import { CHANNEL, STARTED } from './channels.js';
import { openingsSoFar } from './opening.js';
import { REQUESTS, type Reply, type Request } from './requests.js';

/** After this long without a request, a burst of them is over. */
const TIDY_AFTER_MS = 2000;
const COLLECT_EVERY_MS = 60_000;
/** These go through a whole file in long loops, and leave large buffers. */
const LONG_REQUESTS: Request['name'][] = ['traits', 'table', 'symbols', 'debugFile'];

let optimizing = 'late';

function optimize(when: 'late' | 'soon'): void {
  if (when !== optimizing) for (const flag of flagsForOptimizing(when)) setFlagsFromString(flag);
  optimizing = when;
}

function answer({ name, argument }: Request) {
  const { fds = [] } = receiveDescriptors(CHANNEL.handles) ?? {};
  try {
    limitGrowth();
    optimize(LONG_REQUESTS.includes(name) ? 'soon' : 'late');
    return { answer: (REQUESTS[name] as (argument: unknown, fds: number[]) => unknown)(argument, fds) };
  } catch (error) {
    return { reason: error instanceof FormatError ? 'bad_file' : reasonOf(error), message: messageOf(error) };
  } finally {
    for (const fd of fds) closeSync(fd);
  }
}

// On the command line, these flags would make Node's own cache of compiled code useless.
for (const flag of [...flagsForBursts(), ...flagsForReadingFiles()]) setFlagsFromString(flag);
loadSandbox();
keepOneCHeap();
giveWay(0);
dropPrivileges();
dieWithParent();
ignoreGroupSignals();
const garbage = new GarbageCollector(COLLECT_EVERY_MS);
const tidying = setTimeout(() => garbage.collectSoon(), TIDY_AFTER_MS).unref();
process.on('disconnect', () => process.exit());
process.on('message', (request) => {
  const result = answer(request as Request);
  const { user, system } = process.cpuUsage();
  const [, resident, shared] = (readProc('self/statm') ?? '0 0 0')
    .split(' ')
    .map((pages) => Number(pages) * PAGE_BYTES);
  const reply: Reply = {
    ...result,
    cpuMs: (user + system) / 1000,
    residentBytes: resident,
    privateBytes: resident - shared,
    openings: openingsSoFar(),
  };
  process.send?.(reply);
  if (LONG_REQUESTS.includes((request as Request).name)) garbage.collectBuffers();
  if ((request as Request).name === 'lines') returnFreedMemory();
  tidying.refresh();
});
process.send?.(STARTED);
