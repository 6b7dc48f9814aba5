import assert from 'node:assert/strict';
import { closeSync, mkdirSync, openSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { findDebugFile } from '../../src/binary/symbols/debug-files.js';
import { placesOf } from '../../src/reader/opening.js';
import {
  compile,
  compileGo,
  framesByOffset,
  openElf,
  run,
  SMALL_PROGRAM,
  symbolsOf,
  systemLibrary,
} from '../elf/fixtures.js';
import { scratch } from '../support/cli.js';
import { needsPrograms } from '../support/requirements.js';

const tools = needsPrograms('gcc', 'readelf', 'objcopy');

function framesOf(path, debugElf) {
  const elf = openElf(path);
  const frameAt = framesByOffset(elf, debugElf);
  return (address) => frameAt(elf.offsetOfAddress(address));
}

function stripped(path) {
  run('strip', ['-o', `${path}.stripped`, path]);
  return `${path}.stripped`;
}

for (const flags of ['-pie', '-no-pie', '-static', '-fuse-ld=gold', '-fuse-ld=lld']) {
  test(`names every byte of a function with ${flags}`, needsPrograms('gcc', 'ld.lld', 'ld.gold'), () => {
    const path = compile(SMALL_PROGRAM, [flags]);
    const frameAt = framesOf(path);
    const symbols = symbolsOf(path);
    for (const name of ['hidden', 'exported', 'main']) {
      const { address, size } = symbols.get(name);
      assert.deepEqual([frameAt(address), frameAt(address + size - 1)], [name, name]);
    }
  });
}

test('stripped code has one frame for each function, and PLT entries name their target', tools, () => {
  const path = compile(SMALL_PROGRAM);
  const { address, size } = symbolsOf(path).get('hidden');
  const frameAt = framesOf(stripped(path));
  assert.equal(frameAt(address + size - 1), `program+0x${address.toString(16)}`);
  const [, puts] = /(\w+) <puts@plt>:/.exec(run('objdump', ['-d', path]));
  assert.equal(frameAt(Number(`0x${puts}`) + 4), 'puts@plt');
  assert.equal(framesByOffset(undefined, undefined, 'a;b')(16), 'a:b+0x10');
});

test("the PLT entry of a library's own indirect function has that function's name", tools, () => {
  const source = `static int plain(void) { return 1; }
    static void *choose_measure(void) { return plain; }
    __attribute__((ifunc("choose_measure"), visibility("hidden"))) int measure(void);
    int twice(void) { return measure() + measure(); }`;
  const path = compile(source, ['-shared', '-fPIC']);
  const [, stub] = /(?:call|bl)\s+(\w+) <.*(@plt|\.plt)/.exec(run('objdump', ['-d', '--disassemble=twice', path]));
  assert.equal(framesOf(path)(Number(`0x${stub}`)), 'measure@plt');
});

test('a symbol with no size names only the function that starts at it', tools, () => {
  const path = compile(`int main() {} asm(".text; label: .fill 32; framed: .cfi_startproc; .fill 32; .cfi_endproc");`);
  const frameAt = framesOf(path);
  const { address } = symbolsOf(path).get('label');
  assert.equal(frameAt(address + 8), `program+0x${(address + 8).toString(16)}`);
  assert.equal(frameAt(address + 40), 'framed');
});

test('the public alias wins', tools, () => {
  const libc = systemLibrary('libc.so.6');
  const frameAt = framesOf(libc);
  const symbols = symbolsOf(libc);
  for (const name of ['read', 'malloc', 'free', 'write']) assert.equal(frameAt(symbols.get(name).address + 4), name);
});

test('MiniDebugInfo names local functions, and a corrupt one costs only those', needsPrograms('gcc', 'xz'), () => {
  const path = compile(SMALL_PROGRAM, ['-rdynamic']);
  const symbols = symbolsOf(path);
  run('objcopy', ['--only-keep-debug', path, `${path}.mini`]);
  run('xz', [`${path}.mini`]);
  run('objcopy', ['--add-section', `.gnu_debugdata=${path}.mini.xz`, stripped(path), `${path}.good`]);
  assert.equal(framesOf(`${path}.good`)(symbols.get('hidden').address), 'hidden');

  const bomb = run('xz', ['-0'], { input: Buffer.alloc(40 << 20), encoding: 'buffer' });
  for (const data of [bomb, bomb.subarray(0, 100), 'not xz']) {
    writeFileSync(`${path}.data`, data);
    run('objcopy', ['--add-section', `.gnu_debugdata=${path}.data`, stripped(path), `${path}.bad`]);
    const frameAt = framesOf(`${path}.bad`);
    assert.match(frameAt(symbols.get('hidden').address), /^program\+0x/);
    assert.equal(frameAt(symbols.get('exported').address), 'exported');
  }
});

for (const [buildId, place] of [
  ['0xabcdef0123', 'debug/.build-id/ab/cdef0123.debug'],
  ['0xabcdef0123', 'opt/.debug/program.debug'],
  ['none', 'opt/program.debug'],
  ['none', 'debug/opt/program.debug'],
]) {
  test(`a debug file at ${place} is used only if it matches`, tools, () => {
    const path = compile(SMALL_PROGRAM, [`-Wl,--build-id=${buildId}`]);
    run('objcopy', ['--only-keep-debug', path, `${path}.debug`]);
    run('objcopy', ['--strip-all', `--add-gnu-debuglink=${path}.debug`, path, `${path}.linked`]);
    const folder = scratch();
    const root = openSync(folder);
    const places = placesOf({ pathInRoot: '/opt/program', debugDirs: ['/debug'] }, [root, root]);
    const find = () =>
      findDebugFile(
        openElf(`${path}.linked`),
        places,
        () => true,
        () => true,
      );
    mkdirSync(dirname(join(folder, place)), { recursive: true });

    renameSync(compile('int main() {}'), join(folder, place));
    assert.equal(find(), undefined);
    renameSync(`${path}.debug`, join(folder, place));
    assert.ok(find());
    const frameAt = framesOf(`${path}.linked`, openElf(join(folder, place)));
    assert.equal(frameAt(symbolsOf(path).get('hidden').address + 1), 'hidden');
    closeSync(root);
  });
}

const GO_MAIN = '//go:noinline\nfunc hot() int { return len(make([]int, n)) }\nvar n int\nfunc main() { n = hot() }';
const CGO = '// int answer() { return 42; }\nimport "C"\nvar _ = C.answer()';
for (const [what, header, flags] of [
  ['Go', '', []],
  ['cgo', CGO, []],
  ['position-independent cgo', CGO, ['-buildmode=pie']],
]) {
  test(`stripped ${what} keeps its names`, needsPrograms('go', 'gcc'), () => {
    const path = compileGo(`package main\n${header}\n${GO_MAIN}`, flags, { CGO_ENABLED: '1' });
    const frameAt = framesOf(stripped(path));
    const symbols = symbolsOf(path);
    for (const name of ['main.hot', 'runtime.mallocgc']) {
      const { address, size } = symbols.get(name);
      assert.deepEqual([frameAt(address), frameAt(address + size - 1)], [name, name]);
    }
  });
}
