import { execFileSync } from 'node:child_process';
import { REPO, scratch } from './cli.js';

/** Version 0.1.0. */
const COMMIT = 'd8f7a5a';

/** The folder of a built checkout of the first release. */
export function firstReleaseCheckout() {
  const [cwd, quiet] = [scratch(), { stdio: 'pipe', maxBuffer: 1 << 28 }];
  execFileSync('tar', ['x'], {
    ...quiet,
    cwd,
    input: execFileSync('git', ['archive', COMMIT], { ...quiet, cwd: REPO }),
  });
  execFileSync('sh', ['scripts/dependencies.sh'], { ...quiet, cwd });
  return cwd;
}
