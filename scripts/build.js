// Bundles src/ into one file for each command and each helper process, and the browser code of templates/ into dist/pages/.
// Node starts one CommonJS file in half the time of a tree of modules, but it parses all of that file, and keeps its text.
// npm also runs this on an install from git, where the compiler may not be there yet.
import { execFileSync } from 'node:child_process';
import { appendFileSync, chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { PROGRAM_OPTIONS } from './program-options.js';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const run = (command, ...args) => execFileSync(command, args, { stdio: ['ignore', 2, 2] });

if (!existsSync('node_modules/.bin/esbuild')) {
  run('npm', 'ci', '--global=false', '--prefix', '.', '--include=dev', '--ignore-scripts', '--dry-run=false');
}
rmSync('dist', { recursive: true, force: true });

const { buildSync } = await import('esbuild');
const commands = [...readFileSync('src/cli/program.ts', 'utf8').matchAll(/import\('\.\/(\w+)\.js'\)/g)].map(
  ([, name]) => name,
);
buildSync({
  entryPoints: ['src/cli/main.ts'],
  outdir: 'dist/cli',
  ...PROGRAM_OPTIONS,
  external: [...PROGRAM_OPTIONS.external, ...commands.map((name) => `./${name}.js`)],
});
const programs = buildSync({
  entryPoints: {
    ...Object.fromEntries(commands.map((name) => [`cli/${name}`, `src/cli/${name}.ts`])),
    'jobs/reader': 'src/reader/reader.ts',
    'jobs/opener': 'src/reader/opener.ts',
    'jobs/clue-finder': 'src/targets/containers/clue-finder.ts',
    'jobs/queries': 'src/viewer/queries.ts',
    'jobs/maintenance': 'src/writers/disk/maintenance-job.ts',
  },
  outdir: 'dist',
  ...PROGRAM_OPTIONS,
});
writeFileSync('dist/package.json', '{ "type": "commonjs" }\n');
chmodSync('dist/cli/main.js', 0o755);

const pages = buildSync({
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

// A bundle carries the licences of the libraries in it.
for (const [bundle, { inputs }] of Object.entries({ ...programs.metafile.outputs, ...pages.metafile.outputs })) {
  if (!bundle.endsWith('.js')) continue;
  const libraries = new Set(
    Object.keys(inputs).flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []),
  );
  for (const library of libraries) {
    // A library with no file for its licence has it at the end of its README.
    const file = readdirSync(library).find((name) => /^licen[cs]e/i.test(name)) ?? 'README.md';
    const text = readFileSync(`${library}/${file}`, 'utf8');
    const licence = (file === 'README.md' ? text.slice(text.indexOf('Copyright')) : text).replace(/\s+/g, ' ');
    const { name, version } = JSON.parse(readFileSync(`${library}/package.json`, 'utf8'));
    // One character beyond Latin-1 would have V8 keep the whole bundle in two bytes for each.
    appendFileSync(bundle, `/*! ${name}@${version}: ${licence.replace(/[^ -~]/g, '-')} */\n`);
  }
}
