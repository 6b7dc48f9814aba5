import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { until } from './cli.js';

/** The runtimes leave a container's parent cgroups behind, and a killed one leaves its own. */
export async function removeCgroups(name) {
  const roots = ['', ...readdirSync('/sys/fs/cgroup')].map((controller) => join('/sys/fs/cgroup', controller, name));
  const remove = (folder) => {
    for (const entry of readdirSync(folder, { withFileTypes: true }))
      if (entry.isDirectory()) remove(join(folder, entry.name));
    rmdirSync(folder);
  };
  await until('the cgroups to empty', () => {
    try {
      for (const root of roots) if (existsSync(root)) remove(root);
      return true;
    } catch {
      return false;
    }
  });
}

/** Makes a cgroup that goes when the test ends. `limits` has the files to write for version 1, and for version 2. */
export function limitedCgroup(t, controller, limits) {
  const isFirstVersion = existsSync(`/sys/fs/cgroup/${controller}`);
  const own = new RegExp(`^\\d+:(?:\\w+,)*${controller}(?:,\\w+)*:(.*)`, 'm').exec(
    readFileSync('/proc/self/cgroup', 'utf8'),
  );
  const below = join('/sys/fs/cgroup', controller, own?.[1] ?? '');
  const parent = !isFirstVersion ? '/sys/fs/cgroup' : existsSync(below) ? below : `/sys/fs/cgroup/${controller}`;
  const folder = mkdtempSync(join(parent, 'stackprobe-test-'));
  t.after(() =>
    until('the cgroup to empty', () => {
      for (const pid of readFileSync(join(folder, 'cgroup.procs'), 'utf8').match(/\d+/g) ?? [])
        spawnSync('kill', ['-KILL', pid]);
      return spawnSync('rmdir', [folder]).status === 0;
    }),
  );
  for (const [name, value] of Object.entries(limits[isFirstVersion ? 0 : 1]))
    if (existsSync(join(folder, name))) writeFileSync(join(folder, name), value);
  return folder;
}
