// Compiles bpf/*.bpf.c into bpf/objects/, for both architectures. The objects are checked in, so that running
// needs no compiler; a test compares the hash written here with the sources.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const BPF = fileURLToPath(new URL('../bpf', import.meta.url));
const TARGETS = { x64: 'x86', arm64: 'arm64' };
const FLAGS = ['-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-Wall', '-Werror', '-fdebug-compilation-dir=.'];
const sources = () =>
  readdirSync(BPF, { recursive: true })
    .filter((name) => /\.[ch]$/.test(name))
    .sort();

export function hashOfSources() {
  const hash = createHash('sha256').update(FLAGS.join(' '));
  for (const name of sources()) hash.update(`\0${name}\0`).update(readFileSync(join(BPF, name)));
  return `${hash.digest('hex')}\n`;
}

async function build(arch) {
  const run = (command, args) => promisify(execFile)(command, args, { cwd: BPF });
  rmSync(join(BPF, 'objects', arch), { recursive: true, force: true });
  mkdirSync(join(BPF, 'objects', arch), { recursive: true });
  for (const source of sources().filter((name) => name.endsWith('.bpf.c'))) {
    const object = join('objects', arch, source.replace(/\.c$/, '.o'));
    await run(process.env.CLANG ?? 'clang-16', [
      ...FLAGS,
      `-D__TARGET_ARCH_${TARGETS[arch]}`,
      '-c',
      source,
      '-o',
      object,
    ]);
    await run(process.env.LLVM_STRIP ?? 'llvm-strip-16', ['--strip-debug', object]);
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  try {
    await Promise.all(Object.keys(TARGETS).map(build));
    writeFileSync(join(BPF, 'objects/sources.sha256'), hashOfSources());
  } catch (error) {
    console.error(
      error.code === 'ENOENT' ? `${error.path} is missing: install clang-16, llvm-16 and libbpf-dev.` : error.message,
    );
    process.exitCode = 1;
  }
}
