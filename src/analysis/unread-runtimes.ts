// A runtime whose own functions have names can make a profile look complete, with none of the application's in it.
import { type CallTree, ROOT } from '../profile/call-tree.js';
import type { FrameTable } from '../profile/frame-table.js';
import { isLanguage, OWN_SERVICE, startOfUnnamed } from '../profile/frames.js';
import { processRoots } from '../profile/process-roots.js';
import type { Profile } from '../profile/profile.js';
import { formatShare } from '../profile/units.js';

const MUCH = 0.1;
const SEE_THE_LOG = 'If it ran for over a second, the log of the recording or the service says why';
const NOT_READ = 'stackprobe does not read it';
const PERF_MAP = `${NOT_READ}, but takes names from its perf map`;

/** Each is a language, the names of the files that run it, and what to do. */
const RUNTIMES: [string, RegExp, string][] = [
  ['JavaScript', /^(lib)?node(js)?$/, `${SEE_THE_LOG}; --perf-basic-prof gives names on any Node`],
  ['Python', /^(lib)?python[\d.]*[dt]?$/, SEE_THE_LOG],
  ['Java', /^libjvm$/, SEE_THE_LOG],
  ['Ruby', /^(lib)?ruby[\d.-]*$/, SEE_THE_LOG],
  ['PHP', /^(lib)?php(-fpm|-cgi)?[\d.]*$/, SEE_THE_LOG],
  ['.NET', /^libcoreclr$/, `${SEE_THE_LOG}; DOTNET_PerfMapEnabled=1 gives names on any .NET`],
  ['Erlang', /^beam\.smp$/, `${PERF_MAP}: start it with +JPperf map`],
  ['JavaScript', /^(deno|bun)$/, PERF_MAP],
  ['Java', /^libj9vm\d*$/, `${PERF_MAP}: start it with -Xjit:perfTool`],
  ['Python', /^(lib)?pypy[\d.]*(-c)?$/, NOT_READ],
  ['Perl', /^(lib)?perl[\d.]*$/, NOT_READ],
  ['Lua', /^(lib)?lua(jit)?[\d.-]*$/, NOT_READ],
];
const READ = -1;

/** One more than its index, or 0. */
function runtimeIn(path: string): number {
  const file = path.replace(/^.*\/|(\.so|@).*/g, '');
  return file ? RUNTIMES.findIndex(([, files]) => files.test(file)) + 1 : 0;
}

/** Gives, for each frame, what `runtimeIn` gives for its file, or `READ` if the frame is in any language. */
function runtimesOf(frames: FrameTable): Int8Array {
  const [byFrame, byPath] = [new Int8Array(frames.size), new Map<string, number>()];
  for (let id = 1; id < byFrame.length; id++) {
    if (frames.functionOf(id) !== id) {
      byFrame[id] = byFrame[frames.functionOf(id)];
      continue;
    }
    const { kind, module } = frames.originRowOf(id);
    const path = module ?? (kind === 'unnamed' ? (startOfUnnamed(frames.rowOf(id).name)?.label ?? '') : '');
    if (!byPath.has(path)) byPath.set(path, runtimeIn(path));
    byFrame[id] = isLanguage(kind) ? READ : (byPath.get(path) ?? 0);
  }
  return byFrame;
}

/** Gives, by a process's node, the first runtime in its stacks, unless those have a frame of any language. */
function runtimesByProcess(tree: CallTree, byFrame: Int8Array): Map<number, number> {
  const { frames } = tree;
  const isProcess = byFrame.map((_, id) =>
    Number(frames.kindOf(id) === 'owner' && !frames.textOf(id).startsWith('[Thread]')),
  );
  const [processOf, runtimes, processes] = [new Int32Array(tree.size), new Int8Array(tree.size), [ROOT]];
  for (let node = 1; node < tree.size; node++) {
    const id = tree.nameIdOf(node);
    const process = isProcess[id] ? node : processOf[tree.parentOf(node)];
    processOf[node] = process;
    if (process === node) processes.push(node);
    if (byFrame[id] === READ || runtimes[process] === 0) runtimes[process] = byFrame[id];
  }
  return new Map(processes.filter((node) => runtimes[node] > 0).map((node) => [node, runtimes[node]]));
}

/** Gives advice on the runtime with the most weight in processes that have no frame of any language. */
export function adviceOnRuntimes(profile: Pick<Profile, 'tree' | 'processes'>): string | undefined {
  const { tree } = profile;
  const byFrame = runtimesOf(tree.frames);
  if (!byFrame.some((runtime) => runtime > 0)) return undefined;
  const found = runtimesByProcess(tree, byFrame);
  for (const [node, { service }] of processRoots(profile)) if (service === OWN_SERVICE) found.delete(node);
  if (found.size === 0) return undefined;
  const [totals, weights] = [tree.totals(), RUNTIMES.map(() => 0)];
  for (const [process, runtime] of found) weights[runtime - 1] += totals[process];
  const most = Math.max(...weights);
  if (most <= MUCH * totals[ROOT]) return undefined;
  const [language, , remedy] = RUNTIMES[weights.indexOf(most)];
  return `${formatShare(most, totals[ROOT])} is in processes that run ${language}, and none of their ${language} functions is shown. ${remedy}`;
}
