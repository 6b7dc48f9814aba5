import assert from 'node:assert/strict';
import { test } from 'node:test';
import { FormatError } from '../../src/base/errors.js';
import { lastAtOrBelow } from '../../src/base/typed-arrays.js';
import { leafRule } from '../../src/binary/elf/unwind-rule.js';
import { buildUnwindTable } from '../../src/binary/unwind/table-builder.js';
import { forEachTracedRule } from '../../src/binary/unwind/vdso-rules.js';
import {
  ARM64_LIBC,
  compile,
  compileGo,
  openElf,
  run,
  SMALL_PROGRAM,
  symbolsOf,
  systemLibrary,
  withoutSections,
} from '../elf/fixtures.js';
import { needs, needsPrograms } from '../support/requirements.js';

const tools = needsPrograms('gcc', 'readelf');
const X64_NAMES = 'rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15'.split(' ');

function rulesOf(path) {
  const elf = openElf(path);
  const { offsets, ruleIndexes, rules } = buildUnwindTable(elf);
  const at = (address) => rules[ruleIndexes[lastAtOrBelow(offsets, elf.offsetOfAddress(address))] ?? 0];
  return { elf, at, rules };
}

/** Each row of each FDE that readelf prints, with the address at which it ends. */
function* readelfRows(path) {
  const text = run('readelf', ['--debug-dump=frames-interp,no-follow-links', path]).replace(/(r\d+) \(\w+\)/g, '$1');
  for (const [, end, header, body] of text.matchAll(/ FDE .*\.\.(\w+)\n +LOC(.*)\n((?:[0-9a-f]{16} .*\n)+)/g)) {
    const columns = ['LOC', ...header.trim().split(/ +/)];
    const rows = body.trimEnd().split('\n');
    for (let index = 0; index < rows.length; index++) {
      const cells = rows[index].split(/ +/);
      const cell = (name) => cells[columns.indexOf(name)] ?? 'u';
      const limit = Math.min(Number(`0x${rows[index + 1]?.slice(0, 16) ?? end}`), Number(`0x${end}`));
      if (Number(`0x${cells[0]}`) < limit) yield { start: Number(`0x${cells[0]}`), end: limit, cell };
    }
  }
}

/** A rule's CFA, return address and frame pointer as readelf writes them. It has `u` for "unchanged" too. */
function inReadelfTerms(rule, machine) {
  const signed = (offset) => (offset < 0 ? offset : `+${offset}`);
  const register = machine === 'x64' ? X64_NAMES[rule.cfaRegister] : `x${rule.cfaRegister}`.replace('x31', 'sp');
  return [
    rule.kind === 'plt' || rule.cfaDeref ? 'exp' : register + signed(rule.cfaOffset),
    rule.raRegister < 0 ? `c${signed(rule.raOffset)}` : machine === 'x64' ? `r${rule.raRegister}` : 'u',
    { same: 'u', atCfa: `c${signed(rule.fpOffset)}`, atFp: 'exp', lost: 'lost' }[rule.fpSaved],
    rule.bxOffset ? `c${signed(rule.bxOffset)}` : 'u',
  ].join(' ');
}

function agreesWithReadelf(path, minRows) {
  const { elf, at } = rulesOf(path);
  let compared = 0;
  let special = 0;
  for (const { start, end, cell } of readelfRows(path)) {
    const fp = cell(elf.machine === 'x64' ? 'rbp' : 'x29')
      .replace(/^s$/, 'u')
      .replace(/^[rv].*/, 'lost');
    const expected = `${cell('CFA')} ${cell('ra').replace(elf.machine === 'x64' ? /^s$/ : /^[sr].*/, 'u')} ${fp} ${cell('rbx').replace(/^[^c].*/, 'u')}`;
    for (const address of [start, end - 1]) {
      const rule = at(address);
      if (rule.kind === 'root') assert.equal(cell('ra'), 'u');
      else if (rule.kind === 'signal' || rule.kind === 'unsupported') special++;
      else if (inReadelfTerms(rule, elf.machine) !== expected) {
        assert.fail(`at 0x${address.toString(16)}, readelf has ${expected}, and we ${JSON.stringify(rule)}`);
      }
    }
    compared++;
  }
  assert.ok(compared >= minRows, `only ${compared} rows were compared`);
  assert.ok(special <= compared / 500, `${special} of ${compared} rows have no plain rule`);
}

test('rows agree with readelf for libc', tools, () => agreesWithReadelf(systemLibrary('libc.so.6'), 8000));
test('rows agree with readelf for libstdc++', tools, () => agreesWithReadelf(systemLibrary('libstdc++.so.6'), 8000));
test('rows agree with readelf for node', tools, () => agreesWithReadelf(process.execPath, 1));
test("rows agree with readelf for arm64's libc", { ...tools, ...needs(ARM64_LIBC, 'needs libc6-arm64-cross') }, () =>
  agreesWithReadelf(ARM64_LIBC, 8000),
);

test('.debug_frame serves where .eh_frame does not, from the file or its debug file', tools, () => {
  const path = compile(SMALL_PROGRAM, ['-O2', '-g', '-gz', '-fno-asynchronous-unwind-tables', '-fno-unwind-tables']);
  agreesWithReadelf(path, 6);
  run('strip', ['-o', `${path}.stripped`, path]);
  run('objcopy', ['--only-keep-debug', path, `${path}.debug`]);
  assert.equal(rulesOf(`${path}.stripped`).at(symbolsOf(path).get('exported').address).kind, 'none');
  assert.deepEqual(
    buildUnwindTable(openElf(`${path}.stripped`), openElf(`${path}.debug`)),
    buildUnwindTable(openElf(path)),
  );
});

test('.eh_frame is found without section headers', tools, () => {
  const libc = systemLibrary('libc.so.6');
  const count = (elf) => buildUnwindTable(elf).offsets.length;
  assert.ok(Math.abs(count(withoutSections(libc)) - count(openElf(libc))) < 20);
});

test("the loader's entry point is a root, and libc has its thread roots", tools, () => {
  const { elf, at } = rulesOf(openElf(compile(SMALL_PROGRAM)).interpreter);
  for (const address of [elf.entry, elf.entry + 7]) assert.equal(at(address).kind, 'root');
  const kinds = rulesOf(systemLibrary('libc.so.6')).rules.map(({ kind }) => kind);
  assert.ok(kinds.includes('root'));
  assert.equal(kinds.includes('signal'), process.arch === 'x64');
});

test('a static musl program has rules for its entry, threads and signals', needsPrograms('musl-gcc'), () => {
  const source = `#include <pthread.h>\n#include <signal.h>
    int main() { pthread_t t; signal(SIGINT, SIG_IGN); return pthread_create(&t, 0, 0, 0); }`;
  const path = compile(source, ['-static'], { compiler: 'musl-gcc' });
  const { at } = rulesOf(path);
  const addressOf = (name) => symbolsOf(path).get(name).address;
  assert.equal(at(addressOf('_start') + 4).kind, 'root');
  assert.equal(at(addressOf('__restore_rt') - 1).kind, 'signal');
  const clone = addressOf('__clone');
  assert.ok(Array.from({ length: 80 }, (_, step) => at(clone + step).kind).includes('root'));
});

test("lld's PLT and the C library's stubs have rules", needsPrograms('gcc', 'ld.lld'), () => {
  const path = compile(SMALL_PROGRAM, ['-fuse-ld=lld']);
  const { elf, at } = rulesOf(path);
  const symbols = symbolsOf(path);
  const plt = elf.section('.plt');
  const leaf = leafRule(elf.machine);
  const isX64 = elf.machine === 'x64';
  assert.deepEqual(at(plt.address + plt.size - 16), isX64 ? { ...leaf, kind: 'plt', cfaAddend: 11 } : leaf);
  const stubs = isX64 ? ['frame_dummy', 'register_tm_clones', 'deregister_tm_clones', '__do_global_dtors_aux'] : [];
  for (const name of ['_init', '_fini', ...stubs]) assert.deepEqual(at(symbols.get(name).address), leaf, name);
  assert.equal(at(symbols.get('_init').address + 8).cfaOffset, 16);
});

test('code without unwind data has no rule, and corrupt data is a FormatError', tools, () => {
  const path = compile(`${SMALL_PROGRAM} asm(".text; .p2align 4; bare: .fill 32; .size bare, 32");`);
  assert.equal(rulesOf(path).at(symbolsOf(path).get('bare').address + 20).kind, 'none');
  const elf = openElf(path);
  elf.contentsOf(elf.section('.eh_frame')).fill(0x7f, 8, 40);
  assert.throws(() => buildUnwindTable(elf), FormatError);
});

test("OpenSSL's frames, realigned frames and vfork each have their rule", tools, () => {
  // Only the unwind data is read, so these bytes need not be code. The registers are the host's.
  const [sp, fp] = process.arch === 'x64' ? [7, 6] : [31, 29];
  const ra = process.arch === 'x64' ? 16 : 30;
  const body = (name, cfi) => `${name}: .cfi_startproc; .cfi_offset ${ra}, -8; ${cfi}; .fill 16; .cfi_endproc;`;
  const path = compile(`int main() {} asm(".text;\
    ${body('montgomery', `.cfi_escape 15, 10, ${0x70 + sp}, 8, 0x79, 0, 0x38, 0x1e, 0x22, 6, 0x23, 8`)}\
    ${body('realigned', `.cfi_escape 15, 3, ${0x70 + fp}, 0x78, 6, 16, ${fp}, 2, ${0x70 + fp}, 0`)}\
    ${body('forked', `.cfi_register ${ra}, 5`)} ${body('strange', '.cfi_escape 15, 1, 0x30')}");`);
  const { at } = rulesOf(path);
  const has = (name, fields) => {
    const rule = at(symbolsOf(path).get(name).address);
    assert.deepEqual(rule, { ...rule, ...fields });
  };
  has('montgomery', { kind: 'step', cfaRegister: sp, cfaOffset: 8, cfaIndexRegister: 9, cfaDeref: true, cfaAddend: 8 });
  has('realigned', { kind: 'step', cfaRegister: fp, cfaOffset: -8, cfaDeref: true, fpSaved: 'atFp', fpOffset: 0 });
  has('forked', { kind: 'step', raRegister: 5 });
  has('strange', { kind: 'unsupported' });
});

for (const GOARCH of ['amd64', 'arm64']) {
  test(`Go's own tables agree with its DWARF on ${GOARCH}`, needsPrograms('go', 'readelf'), () => {
    const path = compileGo('package main\nfunc main() {}', [], { GOARCH, CGO_ENABLED: '0' });
    const { elf, at } = rulesOf(path);
    let compared = 0;
    for (const { start, cell } of readelfRows(path)) {
      const rule = at(start);
      if (rule.kind !== 'step' || rule.cfaRegister === 29) continue;
      assert.equal(inReadelfTerms(rule, elf.machine).split(' ')[0], cell('CFA'));
      compared++;
    }
    assert.ok(compared > 3000);
    const symbols = symbolsOf(path);
    const kindOf = (name) => at(symbols.get(name).address + 4).kind;
    for (const name of ['goexit.abi0', 'mstart.abi0', 'rt0_go.abi0', 'mcall']) {
      assert.equal(kindOf(`runtime.${name}`), 'root', name);
    }
  });
}

test("tracing arm64 code, as for its vDSO, agrees with the compiler's rules", {
  ...tools,
  ...needs(ARM64_LIBC, 'needs libc6-arm64-cross'),
}, () => {
  const { elf, at } = rulesOf(ARM64_LIBC);
  const symbols = symbolsOf(ARM64_LIBC);
  let compared = 0;
  for (const name of [
    'clock_gettime',
    'bsearch',
    'strcspn',
    'tfind',
    'lfind',
    'rand_r',
    'memmem',
    'strverscmp',
    'strstr',
    'hsearch_r',
  ]) {
    const { address, size } = symbols.get(name);
    forEachTracedRule(elf, [address], (start, _end, rule) => {
      if (start < address || start >= address + size) return;
      assert.deepEqual(rule, at(start), `${name}+${start - address}`);
      compared++;
    });
  }
  assert.ok(compared > 200);
});
