// Compiles src/ into dist/, and bundles the browser code of templates/ into dist/pages/.
// npm also runs this on an install from git, where the compiler may not be there yet.
import { execFileSync } from 'node:child_process';
import { appendFileSync, chmodSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { basename } from 'node:path';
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
const { metafile } = buildSync({
  entryPoints: {
    flame: 'templates/flame/main.ts',
    'flame-style': 'templates/flame/style.css',
    'index-style': 'templates/index/style.css',
    report: 'templates/viewer/report.ts',
    viewer: 'templates/viewer/viewer.ts',
  },
  outdir: 'dist/pages',
  bundle: true,
  minify: true,
  metafile: true,
  target: 'es2022',
  logLevel: 'warning',
});

// A bundle travels on its own, inside a page, so it carries the licences of the libraries in it.
for (const [bundle, { inputs }] of Object.entries(metafile.outputs)) {
  if (!bundle.endsWith('.js')) continue;
  const libraries = new Set(Object.keys(inputs).flatMap((input) => /^.*node_modules\/[^/]+/.exec(input) ?? []));
  for (const library of libraries) {
    const licence = readFileSync(`${library}/LICENSE`, 'utf8').replace(/\s+/g, ' ');
    appendFileSync(bundle, `/*! ${basename(library)}: ${licence} */\n`);
  }
}
