import { existsSync, readdirSync, rmdirSync } from 'node:fs';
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
