import type { Profile } from '../profile/profile.js';
import { formatShare } from '../profile/units.js';
import { isRuntimeCode } from './ownership.js';
import { lacksOf } from './renamed.js';
import { adviceOnRuntimes } from './unread-runtimes.js';

const MUCH = 0.1;
const MAX_FILES = 3;

/** Which heaps cannot be seen, which runtime and files much of the weight has no names in, and what to do. */
export function adviceOnNames(profile: Profile): string | undefined {
  return (
    [adviceOnHeaps(profile), adviceOnRuntimes(profile), adviceOnFiles(profile)].filter(Boolean).join('. Also, ') ||
    undefined
  );
}

const ALLOC = '--type alloc shows what allocates there';
/** Each is a runtime, the frames that show it in `mem` or in `memleak`, and what to do. */
const UNSEEN_HEAPS: [string, RegExp, string?][] = [
  ['Java', /_\[j\]$|^\[JVM heap/, ALLOC],
  ['Go', /^\[Go heap/, ALLOC],
  ['JavaScript', /_\[js\]$|^\[JavaScript heap/],
  ['Python', /^\[Python object/, 'PYTHONMALLOC=malloc shows them'],
  ['Ruby', /_\[rb\]$|^\[Ruby heap/],
  ['.NET', /_\[net\]$|^\[Dotnet heap/],
];
/** `memleak` may see these two heaps, and `mem` never does. */
const UNSEEN_BY_MEM: typeof UNSEEN_HEAPS = [
  ['Go', /^runtime\.mallocgc/, ALLOC],
  ['Python', /_\[p\]$/],
];

/** Says which runtimes in a profile of memory hand out objects from heaps of their own. */
function adviceOnHeaps({ kind, tree }: Profile): string | undefined {
  if (kind !== 'mem' && kind !== 'memleak') return undefined;
  const heaps = [...UNSEEN_HEAPS, ...(kind === 'mem' ? UNSEEN_BY_MEM : [])]
    .filter(([, frames]) => tree.names.some((name) => frames.test(name)))
    .map(([runtime, , remedy]) => `${runtime}'s heap${remedy ? ` (${remedy})` : ''}`);
  const what = kind === 'mem' ? 'who first touched the pages, and not who allocates' : 'the size, and not who keeps';
  return heaps.length > 0 ? `${kind} sees only ${what} the objects in ${heaps.join(' or ')}` : undefined;
}

function adviceOnFiles(profile: Profile): string | undefined {
  const { total } = profile.tree;
  // An interpreter's own functions are rarely what its user is after.
  const lacks = lacksOf(profile).filter(
    ({ path, unnamedWeight }) =>
      unnamedWeight > total / 100 && !isRuntimeCode({ kind: 'unnamed', name: '', module: path }),
  );
  if (lacks.reduce((sum, { unnamedWeight }) => sum + unnamedWeight, 0) <= MUCH * total) return undefined;
  const worst = lacks.sort((a, b) => b.unnamedWeight - a.unnamedWeight).slice(0, MAX_FILES);
  const files = worst.map(
    ({ path, buildId, unnamedWeight }) =>
      `${path} (${formatShare(unnamedWeight, total)}${buildId ? `, build id ${buildId}` : ''})`,
  );
  const fix = worst.some(({ buildId }) => buildId)
    ? 'For their names, give --debug-dir a folder with their debug files or unstripped copies, or set DEBUGINFOD_URLS'
    : 'No build id is known, so they can be named only while they run: put their debug files in general.debug_dir';
  return `much has no symbol in ${files.join(', ')}. ${fix}`;
}

const CUT_ADVICE: Record<string, string> = {
  table_pending: "came before their files' unwind tables were built; record again, as large tables are cached",
  table_space: 'are in files whose unwind tables found no room; raise general.target_memory_mb',
  depth_limit: 'are deeper than general.max_depth, or than the walker goes',
  no_table: 'are in files that could not be read, or whose unwind data is corrupt',
  no_rule: 'are in code that has no unwind data',
  frame_pointer: 'are in generated code that keeps no frame pointers',
};

/** Gives the main cause, if much of the weight is in stacks that were cut. */
export function adviceOnCuts({ tree, accounting }: Profile): string | undefined {
  const [[cause, weight] = ['', 0]] = Object.entries(accounting.cut).sort(([, one], [, other]) => other - one);
  if (weight <= MUCH * tree.total) return undefined;
  const reason = CUT_ADVICE[cause] ? `: they ${CUT_ADVICE[cause]}` : '';
  return `${formatShare(weight, tree.total)} of stacks were cut by ${cause}${reason}`;
}
