import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { REPO, scratch } from './cli.js';

let folder = process.env.STACKPROBE_TEST_PACKAGES;

/** The path of the package with this ending. They are built once, unless the variable names a folder that has them. */
export function builtPackage(ending) {
  if (!folder) {
    folder = scratch();
    execFileSync('sh', ['scripts/package.sh', folder], { cwd: REPO, stdio: 'pipe' });
  }
  return join(
    folder,
    readdirSync(folder).find((name) => name.endsWith(ending)),
  );
}
