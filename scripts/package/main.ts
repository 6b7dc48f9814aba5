// Lays out /usr/lib/stackprobe and what goes beside it, and has nfpm and tar pack them.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { gzipSync } from 'node:zlib';
import { packageManifest } from '../../src/base/package-files.js';
import { programFor } from '../../src/cli/program.js';
import { LOADED_LIBRARIES } from '../program-options.js';
import { bashCompletion, manPage, zshCompletion } from './manual.js';
import { addRuntime, librariesNeededBy } from './runtime.js';

const SHIPPED = [
  'package.json',
  'LICENSE',
  'README.md',
  `bpf/objects/${process.arch}`,
  'bpf/LICENSE',
  'conf',
  'dist',
  'docs',
  'systemd',
];
const HERE = 'scripts/package';

const [cache, destination] = process.argv.slice(2).map((path) => resolve(path));
const stage = mkdtempSync(join(tmpdir(), 'stackprobe-package-'));
const root = join(stage, 'stackprobe');
const { version } = packageManifest();
const run = (command: string, args: string[], cwd = stage) =>
  execFileSync(command, args, {
    cwd,
    stdio: ['ignore', 2, 2],
    env: { ...process.env, VERSION: version, ARCH: process.arch === 'x64' ? 'amd64' : 'arm64' },
  });

function write(path: string, content: string | Buffer): void {
  mkdirSync(dirname(join(stage, path)), { recursive: true });
  writeFileSync(join(stage, path), content);
}

/** A library that is bundled into dist/ keeps only what audits and its licence need. */
function trimBundledLibraries(): void {
  const foldersOf = (selector: string): string[] => {
    const found = execFileSync('npm', ['query', selector], { cwd: root, encoding: 'utf8', maxBuffer: 1 << 26 });
    return (JSON.parse(found) as { location: string }[]).map(({ location }) => join(root, location));
  };
  const loaded = foldersOf(LOADED_LIBRARIES.map((name) => `#${name}, #${name} *`).join(', '));
  for (const folder of foldersOf(':root *').filter((folder) => !loaded.includes(folder))) {
    const names = readdirSync(folder);
    const licence = names.find((name) => /^licen[cs]e/i.test(name)) ?? 'README.md';
    for (const name of names.filter((name) => !['package.json', 'node_modules', licence].includes(name)))
      rmSync(join(folder, name), { recursive: true });
  }
}

function addApplication(): void {
  for (const path of SHIPPED) cpSync(path, join(root, path), { recursive: true });
  cpSync('templates', join(root, 'templates'), { recursive: true, filter: (path) => !/\.(ts|css|json)$/.test(path) });
  cpSync('package-lock.json', join(root, 'package-lock.json'));
  run('npm', ['ci', '--omit=dev', '--ignore-scripts', '--no-bin-links', '--prefer-offline', '--silent'], root);
  trimBundledLibraries();
  for (const name of readdirSync(root, { recursive: true, encoding: 'utf8' })) {
    if (/\.(map|d\.[cm]?ts)$|\/musl_\w+$|koffi\/(doc|vendor|lib)$|\/\.(git|eslint|npm|nyc|editor)\w*$/.test(name))
      rmSync(join(root, name), { recursive: true, force: true });
    else if (name.endsWith('.node') && existsSync(join(root, name))) librariesNeededBy(join(root, name));
  }
  cpSync(join(HERE, 'stackprobe.sh'), join(root, 'bin/stackprobe'));
}

async function addManuals(notices: string[]): Promise<void> {
  const [program, now] = [await programFor(), new Date()];
  write('stackprobe/share/stackprobe.1.gz', gzipSync(manPage(program, now.toISOString().slice(0, 10)), { level: 9 }));
  write('stackprobe/share/stackprobe.bash', bashCompletion(program));
  write('stackprobe/share/_stackprobe', zshCompletion(program));
  const copyright = readFileSync(join(HERE, 'copyright'), 'utf8') + notices.map((line) => `  ${line}\n`).join('');
  write('stackprobe/licenses/README', copyright);
  const signature = ` -- stackprobe <root@localhost>  ${now.toUTCString().replace('GMT', '+0000')}`;
  write(
    'changelog.gz',
    gzipSync(`stackprobe (${version}) stable; urgency=medium\n\n  * See docs/upgrading.md.\n\n${signature}\n`, {
      level: 9,
    }),
  );
  write(
    'stackprobe.service',
    readFileSync('systemd/stackprobe.service', 'utf8')
      .replace(/^# `stackprobe install`.*\n/, '')
      .replaceAll('/usr/bin/env stackprobe', '/usr/bin/stackprobe'),
  );
}

try {
  addApplication();
  await addManuals(addRuntime(join(cache, 'runtime'), root));
  cpSync(HERE, join(stage, 'package'), { recursive: true });
  run('chmod', ['-R', 'a-xs,u=rwX,go=rX', stage]);
  run('chmod', ['755', join(root, 'bin/node'), join(root, 'bin/stackprobe')]);
  mkdirSync(destination, { recursive: true });
  for (const format of ['deb', 'rpm'])
    run(join(cache, 'nfpm'), ['package', '-f', 'package/nfpm.yaml', '-p', format, '-t', destination]);
  const tarball = join(destination, `stackprobe-${version}-linux-${process.arch}.tar.gz`);
  run('tar', ['-czf', tarball, '--owner=0', '--group=0', '--numeric-owner', 'stackprobe']);
  console.error(`created ${tarball}`);
} finally {
  rmSync(stage, { recursive: true, force: true });
}
