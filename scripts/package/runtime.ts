// Copies Node and each library that stackprobe loads, with their licences, so that a host needs only glibc.
import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
} from 'node:fs';
import { dirname, join, relative } from 'node:path';

export const GLIBC_MINOR = 28;
/** These libraries are loaded through koffi. Node's search path, which has lib/, holds for these too. */
const LOADED = [
  'libbpf.so.1',
  'libdw.so.1',
  'libelf.so.1',
  'liblzma.so.5',
  'libz.so.1',
  'libzstd.so.1',
  'libstdc++.so.6',
];
const OF_GLIBC = /^(ld-linux|lib(c|m|dl|rt|pthread|util|resolv)\.so)/;

interface CondaPackage {
  name: string;
  version: string;
  license: string;
  files: string[];
  extracted_package_dir: string;
}

const output = (command: string, ...args: string[]): string => execFileSync(command, args, { encoding: 'utf8' });

/** Fails if the file needs a newer glibc. */
export function librariesNeededBy(path: string): string[] {
  const headers = output('readelf', '--dynamic', '--version-info', '--wide', path);
  const newest = Math.max(...[...headers.matchAll(/Name: GLIBC_2\.(\d+)/g)].map(([, minor]) => Number(minor)));
  if (newest > GLIBC_MINOR)
    throw new Error(`${path} needs glibc 2.${newest}, and the packages promise 2.${GLIBC_MINOR}`);
  return [...headers.matchAll(/\(NEEDED\).*\[(.*)\]/g)].map(([, name]) => name).filter((name) => !OF_GLIBC.test(name));
}

/** Returns a line on each package that was taken from. */
export function addRuntime(prefix: string, root: string): string[] {
  const metadata = readdirSync(join(prefix, 'conda-meta')).filter((name) => name.endsWith('.json'));
  const packages = metadata.map(
    (name) => JSON.parse(readFileSync(join(prefix, 'conda-meta', name), 'utf8')) as CondaPackage,
  );
  const libbpf = /^.*\/libbpf\.so\.1$/m.exec(output('dpkg', '--listfiles', 'libbpf1'))?.[0] ?? '';
  const used = new Set<CondaPackage>();
  const pending = new Set(['bin/node', ...LOADED.map((name) => `lib/${name}`)]);
  for (const file of pending) {
    const source = realpathSync(file === 'lib/libbpf.so.1' ? libbpf : join(prefix, file));
    mkdirSync(dirname(join(root, file)), { recursive: true });
    copyFileSync(source, join(root, file));
    output('strip', '--strip-debug', join(root, file));
    chmodSync(join(root, file), file.startsWith('bin/') ? 0o755 : 0o644);
    for (const name of librariesNeededBy(source)) pending.add(`lib/${name}`);
    for (const owner of packages) if (owner.files.includes(relative(realpathSync(prefix), source))) used.add(owner);
  }
  cpSync('/usr/share/doc/libbpf1/copyright', join(root, 'licenses/libbpf/copyright'));
  const notices = [...used].map(({ name, version, license, extracted_package_dir }) => {
    const places = [join(extracted_package_dir, 'info/licenses'), join(prefix, 'share/licenses', name)].filter(
      existsSync,
    );
    for (const place of places) cpSync(place, join(root, 'licenses', name), { recursive: true, dereference: true });
    return `${name} ${version}, as conda-forge builds it: ${license}`;
  });
  return [
    ...notices,
    `libbpf ${output('dpkg-query', '--show', 'libbpf1').trim().split('\t')[1]}, as Debian builds it: LGPL-2.1 OR BSD-2-Clause`,
  ];
}
