import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, cpSync, readFileSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { librariesOfNode, STACKPROBE, scratch, stackprobe, start, until } from '../support/cli.js';
import { build, configFile, Stacks } from '../support/recording.js';
import { needsKernel, slowTest } from '../support/requirements.js';
import { serve } from '../viewer/history.js';
import { buildIdOf, serveFiles } from './debuginfod-server.js';
import { addressesIn, agreement } from './oracle.js';

const KERNEL = needsKernel('g++', 'objcopy', 'unshare', 'setpriv', 'debuginfod', 'ip', 'llvm-addr2line');

/** A stripped program called `app`. Its debug file goes into the folder, under a name that says nothing. */
function stripped(source, debugDir) {
  const program = build(source, ['-g'], { name: 'app' });
  const debugFile = join(debugDir, `${source}.symbols`);
  execFileSync('objcopy', ['--only-keep-debug', program, debugFile]);
  execFileSync('strip', [program]);
  return { program, debugFile };
}

test('stripped programs that are gone get their functions and lines later', KERNEL, async (t) => {
  const debugDir = scratch();
  const [cart, shares] = ['inlined.cpp', 'shares.c'].map((source) => stripped(source, debugDir));
  const config =
    'general = { aggregation_period = 1; period = 2; whitelist_enable = true }; application = ({ comm = "app" })';
  const service = await startService(t, config);
  // One after the other, so that the service gives both the same label.
  for (const { program } of [cart, shares]) {
    await start(['nsenter', '-t', String(service.pid), '-p', program, '3']).done;
    rmSync(program);
  }
  await service.stop();
  const selection = ['--comm', 'app', '--output-dir', service.folder];
  const assertNamed = ({ stdout, stderr }) => {
    const stacks = new Stacks(stdout);
    assert.doesNotMatch(stderr, /warning|no symbol/);
    stacks.assertShare(/;main \(workloads\/inlined\.cpp:\d+\);shop::Cart::sixty \(workloads\/inlined\.cpp:\d+\);/, 22);
    stacks.assertShare(
      /;main \(workloads\/shares\.c:\d+\);sixty \(workloads\/shares\.c:6\);spin_ms \(workloads\/spin\.h:\d+\)/,
      22,
    );
    assert.doesNotMatch(stdout, /app(@\w+)?\+0x|inlined\.cpp.*shares\.c|shares\.c.*inlined\.cpp/);
  };

  await t.test('until then, the output says how to', async () => {
    const { stdout, stderr } = await stackprobe(['top', ...selection]);
    assert.match(stdout, /app(@\w+)?\+0x/);
    assert.match(
      stderr,
      new RegExp(`${dirname(cart.program)}/app \\(.*build id ${buildIdOf(cart.debugFile)}.*--debug-dir`),
    );
  });

  await t.test('from --debug-dir, in a copy of the store, without root', async () => {
    const copy = scratch();
    for (const part of ['dist', 'templates', 'package.json', 'node_modules'])
      execFileSync('cp', ['-al', join(dirname(STACKPROBE[1]), '../..', part), copy]);
    cpSync(service.folder, join(copy, 'store'), { recursive: true });
    for (const file of [process.execPath, ...librariesOfNode()]) copyFileSync(file, join(copy, basename(file)));
    execFileSync('chmod', ['-R', 'a+rX', join(copy, 'store'), debugDir]);
    chmodSync(copy, 0o755);
    const command = [
      ...['env', `LD_LIBRARY_PATH=${copy}`, join(copy, basename(process.execPath))],
      join(copy, 'dist/cli/main.js'),
      'render',
      '-c',
      '/dev/null',
      '--comm',
      'app',
      '--output-dir',
      join(copy, 'store'),
    ];
    assertNamed(
      await start([
        'setpriv',
        '--reuid=65534',
        '--regid=65534',
        '--clear-groups',
        ...command,
        '--lines',
        '--debug-dir',
        debugDir,
        '-o',
        '-',
      ]).done,
    );
  });

  await t.test('in the viewer, also where an earlier query has read some of the addresses', async (part) => {
    const viewer = await serve(service.folder, '--debug-dir', debugDir);
    part.after(viewer.stop);
    const download = async (range) =>
      (await fetch(`${viewer.url}api/download?comm=app&lines=1&format=folded&${range}`)).text();
    await download(`until=${service.statistics()[1].time}`);
    const whole = await download('from=-1h');
    assertNamed({ stdout: whole, stderr: '' });
    assert.equal(await download('from=-2h'), whole);
  });

  await t.test('from debug_dir, and as llvm-addr2line would, also by way of pprof', async () => {
    const [bare, named] = ['bare.pb.gz', 'named.pb.gz'].map((name) => join(scratch(), name));
    const config = configFile(`general = { debug_dir = "${debugDir}" }`);
    assertNamed(await stackprobe(['render', ...selection, '-c', config, '--lines', '-o', '-']));
    await stackprobe(['render', ...selection, '-o', bare]);
    await stackprobe(['render', bare, '--debug-dir', debugDir, '--focus', 'shop::Cart::sixty', '-o', named]);
    const { percent, differences } = agreement(addressesIn(named, 'app'), cart.debugFile);
    assert.ok(percent >= 99, differences);
  });

  await t.test("from elfutils' debuginfod", async () => {
    // It listens on every interface, so it gets a network of its own.
    const script = `ip link set lo up; DEBUGINFOD_URLS= debuginfod -p 8002 -d "$0/index" -F "$1" >/dev/null 2>&1 & server=$!; trap 'kill $server' EXIT; ready=$2; shift 2
      "$1" -e "$ready" && "$@"`;
    const ready = `const ids = ${JSON.stringify([cart, shares].map(({ debugFile }) => buildIdOf(debugFile)))};
      const ask = (id) => fetch('http://127.0.0.1:8002/buildid/' + id + '/debuginfo').then(({ ok }) => ok, () => false);
      setInterval(async () => (await Promise.all(ids.map(ask))).every(Boolean) && process.exit(0), 200); setTimeout(process.exit, 60000, 1)`;
    const env = { ...process.env, DEBUGINFOD_URLS: 'ima:ignore http://127.0.0.1:8002', XDG_CACHE_HOME: scratch() };
    const command = [...STACKPROBE, 'render', ...selection, '--lines', '-o', '-'];
    const ask = (more) =>
      start(['unshare', '--net', 'sh', '-c', script, scratch(), debugDir, ready, ...command], {
        env: { ...env, ...more },
      }).done;
    assert.match((await ask({ DEBUGINFOD_MAXSIZE: '100' })).stderr, /larger than DEBUGINFOD_MAXSIZE/);
    assertNamed(await ask());
  });
});

slowTest(
  'the service names a running program from debuginfod, and does not wait for a server that hangs',
  KERNEL,
  async (t) => {
    const debugDir = scratch();
    const [cart, shares] = ['inlined.cpp', 'shares.c'].map((source) => stripped(source, debugDir));
    const { url, asked } = await serveFiles(t, (id, response) => {
      if (id === buildIdOf(cart.debugFile)) response.end(readFileSync(cart.debugFile));
      else if (id !== buildIdOf(shares.debugFile)) response.writeHead(404).end();
    });
    const service = await startService(
      t,
      `general = { aggregation_period = 1; period = 1; debuginfod_urls = "${url}"; };`,
      { setUp: `${cart.program} 99 &` },
    );
    await service.stores(/;main;shop::Cart::sixty;/);
    start(['nsenter', '-t', String(service.pid), '-p', shares.program, '99']);
    const hanging = `/buildid/${buildIdOf(shares.debugFile)}/debuginfo`;
    await until('the request that hangs', () => asked.includes(hanging));
    await service.aggregations(3);
    assert.equal((await service.stop()).status, 0);
  },
);
