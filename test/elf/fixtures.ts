import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bufferSource } from '../../src/base/byte-source.js';
import { ElfFile } from '../../src/binary/elf/elf-file.js';
import { FileSymbols } from '../../src/binary/symbols/file-symbols.js';
import { digestSymbols } from '../../src/binary/symbols/symbol-digest.js';
import { FrameTable } from '../../src/profile/frame-table.js';
import { CodeFile } from '../../src/symbolize/code-file.js';
import { FileFrames } from '../../src/symbolize/file-frames.js';
import { FrameRun } from '../../src/symbolize/frame-cache.js';
import { MemoryBudget } from '../../src/symbolize/memory-budget.js';
import { scratch } from '../support/cli.js';

export const run = (command, args, options) =>
  execFileSync(command, args, { encoding: 'utf8', maxBuffer: 1 << 30, stdio: 'pipe', ...options });

export const openElf = (path) => new ElfFile(bufferSource(readFileSync(path)));

export const systemLibrary = (name) => run('gcc', [`-print-file-name=${name}`]).trim();

export const ARM64_LIBC = ['/usr/aarch64-linux-gnu/lib/libc.so.6', '/lib/aarch64-linux-gnu/libc.so.6'].find(existsSync);

export const SMALL_PROGRAM = `
  #include <stdio.h>
  int counter = 7;
  static __attribute__((noinline)) int hidden(int n) { return puts("x") + n * counter; }
  __attribute__((noinline)) int exported(int n) { return hidden(n) + 1; }
  int main(int argc, char **argv) { return exported(argc) + 1; }
`;

/** Compiles source text in a new folder, and returns the program's path. */
export function compile(source, flags = [], { compiler = 'gcc', fileName = 'program.c' } = {}) {
  const cwd = scratch();
  writeFileSync(join(cwd, fileName), source);
  run(compiler, [fileName, '-o', 'program', ...flags], { cwd });
  return join(cwd, 'program');
}

export function compileGo(source, flags = [], env = {}) {
  const cwd = scratch();
  writeFileSync(join(cwd, 'main.go'), source);
  run('go', ['build', ...flags, '-o', 'program', 'main.go'], { cwd, env: { ...process.env, ...env } });
  return join(cwd, 'program');
}

/** Each defined symbol's address and size, by `readelf`. */
export function symbolsOf(path) {
  const rows = run('readelf', ['-sW', path]).matchAll(/^ *\d+: (\w+) +(\w+) \w+ +\w+ +\w+ +\d+ ([^@\n]+)/gm);
  return new Map([...rows].map(([, hex, size, name]) => [name, { address: Number(`0x${hex}`), size: Number(size) }]));
}

/** The same file as the loader sees it, with no section headers. */
export function withoutSections(path) {
  return new ElfFile(bufferSource(readFileSync(path).fill(0, 40, 48).fill(0, 60, 64)));
}

/** Names a file's offsets as capture does, with no reader to demangle. */
export function framesByOffset(elf, debugElf, name = 'program') {
  const file = new CodeFile(name, { id: 0, uid: 0 }, { drain: 0 });
  file.symbols = elf && new FileSymbols(digestSymbols(elf, debugElf));
  file.mayHaveLines = false;
  const budget = new MemoryBudget(2 ** 26);
  const namer = new FileFrames({ budget, readers: { ask: () => new Promise(() => {}) } });
  const run = new FrameRun(new FrameTable());
  return (offset) => {
    run.reset();
    if (namer.addFrames(run, file, offset, { isOurs: false })) namer.addFrameForNow(run, file, offset);
    return run.frames.textOf(run.ids.values[0]);
  };
}
