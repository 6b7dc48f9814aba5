// Compiles src/ into dist/, and bundles the browser code of templates/ into dist/pages/.
// npm also runs this on an install from git, where the compiler may not be there yet.
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const run = (command, ...args) => execFileSync(command, args, { stdio: ['ignore', 2, 2] });

if (!existsSync('node_modules/.bin/tsc')) {
  run('npm', 'ci', '--global=false', '--prefix', '.', '--include=dev', '--ignore-scripts', '--dry-run=false');
}
rmSync('dist', { recursive: true, force: true });
run('node_modules/.bin/tsc');
chmodSync('dist/cli/main.js', 0o755);

const { buildSync } = await import('esbuild');
buildSync({
  entryPoints: {
    flame: 'templates/flame/main.ts',
    'index-style': 'templates/index/style.css',
    'flame-style': 'templates/flame/style.css',
  },
  outdir: 'dist/pages',
  bundle: true,
  minify: true,
  target: 'es2022',
  logLevel: 'warning',
});
