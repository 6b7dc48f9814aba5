// Code whose callers no compiler's unwind data describes, and the walker's build for kernels without bpf_loop.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { JDKS, MAIN_THREAD, WHOLE_DEEP } from '../java/jdks.js';
import { SYSTEM_PYTHON } from '../python/pythons.js';
import { scratch } from '../support/cli.js';
import { assertWhole, build, record, startWorkload, WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const KERNEL = needsKernel('gcc');
const FAST = ['--frequency', 4000, '--'];

for (const cipher of ['aes-256-gcm', 'chacha20-poly1305']) {
  test(`OpenSSL's ${cipher} is whole`, needsKernel('openssl'), async (t) => {
    assertWhole(t, await record([...FAST, 'openssl', 'speed', '-seconds', 1, '-bytes', 16384, '-evp', cipher]), 98);
  });
}

test('the growing of a Go stack is under the function that needed room', needsKernel('go'), async () => {
  const copying = (await record([...FAST, build('growing.go')])).only(/;runtime\.newstack/);
  assert.ok(copying.total > 100_000, copying.text);
  copying.assertShare(/\]growing;runtime\.goexit;main\.main\.func1(;main\.deepen)+;runtime\.morestack/, 95);
});

for (const library of ['glibc', 'boost']) {
  test(`the stack of a fiber from ${library} begins at its entry`, KERNEL, async (t) => {
    const stacks = await record([...FAST, build('fibers.c', ['-lboost_context']), library, 500]);
    stacks.assertShare(/\]fibers;[^;]+;fiber_main;in_fiber/, 97);
    assertWhole(t, stacks, 97);
  });
}

for (const flags of [[], ['-no-pie', '-fno-pie']]) {
  test(`code that was moved to anonymous memory keeps its names, ${flags[0] ?? 'PIE'}`, KERNEL, async () => {
    const stacks = await record([...FAST, build('moved-code.c', flags), 600]);
    stacks.assertShare(/;_start;.*;main;after_the_move/, 95);
  });
}

test('programs that run once and briefly are whole', KERNEL, async () => {
  const folder = scratch();
  for (let n = 0; n < 12; n++) build('recursion.c', [`-DLEAF=leaf${n}`], { name: `once${n}`, folder });
  const stacks = await record([...FAST, 'sh', '-c', `for program in ${folder}/once*; do $program 3 50; done`]);
  stacks.only(/;leaf\d+/).assertShare(/\]once(\d+);_start;.*;main(;descend){3};leaf\1\b/, 90);
});

if (process.arch === 'x64') {
  const compiler = 'i686-linux-gnu-gcc';
  for (const flags of [[], ['-fno-omit-frame-pointer']]) {
    test(`a 32-bit program is whole and named, with ${flags[0] ?? 'no flags'}`, needsKernel(compiler), async () => {
      const stacks = await record([...FAST, build('recursion.c', ['-static', ...flags], { compiler }), 3, 500]);
      stacks.assertShare(/\]recursion;_start;.*;main(;descend){3};bottom/, 95);
    });
  }

  test('Chromium, with frame pointers and no unwind data, is whole', needsKernel('chromium'), async (t) => {
    const folder = scratch();
    const script = "for (let i = 0; i < 400; i++) { out.innerHTML = '<p>x</p>'.repeat(500 + i); out.offsetHeight }";
    writeFileSync(join(folder, 'page.html'), `<div id=out></div><script>${script}</script>`);
    const flags = `--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update
      --no-first-run --dump-dom --user-data-dir=${folder}`.split(/\s+/);
    const stacks = await record(['--frequency', 1000, '--', 'chromium', ...flags, `file://${folder}/page.html`]);
    t.diagnostic(`${stacks.only(/^\[\d+\]chromium;/).assertShare(/^(?!.*\[truncated\])/, 95)}% whole`);
  });
}

const STEPPED = { env: { STACKPROBE_WITHOUT_BPF_LOOP: '1' } };

test('without bpf_loop, native stacks are whole for every kind', KERNEL, async () => {
  const deep = await record(['--frequency', 1000, '--', build('recursion.c'), 900, 500], STEPPED);
  deep.assertShare(/\]recursion;_start;.*;main(;descend){900};bottom/, 98);
  const leaks = build('leaks.c');
  for (const kind of ['offcpu', 'mem', 'memleak']) {
    const command = kind === 'offcpu' ? ['sleep', '0.5'] : [leaks];
    (await record(['--type', kind, '--', ...command], STEPPED)).assertShare(/;(__libc_start_main|start_thread);/, 90);
  }
});

test('without bpf_loop, Java and Python are whole', needsKernel(JDKS[0].javac, SYSTEM_PYTHON), async (t) => {
  const profile = async (command) => {
    const { pid, child } = await startWorkload(t, command);
    const stacks = await record(['--frequency', 1000, '--threads', '--duration', 1.5, '--pid', pid], STEPPED);
    child.kill('SIGKILL');
    return stacks;
  };
  (await profile(JDKS[0].command('demo.Deep', '120', '300'))).only(MAIN_THREAD).assertShare(WHOLE_DEEP, 98);
  (await profile([SYSTEM_PYTHON, join(WORKLOADS, 'shop.py'), 'shares'])).assertShare(
    /;_start;.*;main \(.*;burn \(/,
    98,
  );
});
