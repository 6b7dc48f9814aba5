import type { Profile } from '../profile/profile.js';
import { formatShare } from '../profile/units.js';
import { isRuntimeCode } from './ownership.js';
import { lacksOf } from './renamed.js';
import { adviceOnRuntimes } from './unread-runtimes.js';

const MUCH = 0.1;
const MAX_FILES = 3;

/** Which runtime and which files much of the weight has no names in, and how to get them. */
export function adviceOnNames(profile: Profile): string | undefined {
  return [adviceOnRuntimes(profile), adviceOnFiles(profile)].filter(Boolean).join('. Also, ') || undefined;
}

function adviceOnFiles(profile: Profile): string | undefined {
  const { total, names } = profile.tree;
  if (!names.some((name) => name.includes('+0x'))) return undefined;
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
