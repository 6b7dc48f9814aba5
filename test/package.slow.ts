import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { REPO, scratch, start } from './support/cli.js';
import { build, configFile, Stacks } from './support/recording.js';
import { needsKernel, slowTest } from './support/requirements.js';

const KERNEL = needsKernel('gcc', 'git', 'npm');

/** A PATH with Node, git and a shell, and no compiler of any kind. */
function bareEnvironment() {
  const bin = scratch();
  for (const name of ['node', 'npm', 'git', 'sh', 'env', 'basename', 'sed', 'uname']) {
    symlinkSync(execFileSync('sh', ['-c', `command -v ${name}`], { encoding: 'utf8' }).trim(), join(bin, name));
  }
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|config_(local_)?prefix)/.test(name),
  );
  return { ...Object.fromEntries(inherited), PATH: bin };
}

async function installAndRecord(source) {
  const [prefix, env] = [scratch(), bareEnvironment()];
  const install = ['npm', 'install', '--global', '--prefix', prefix, '--prefer-offline', source];
  const installed = await start(install, { cwd: prefix, env }).done;
  assert.equal(installed.status, 0, installed.stderr);
  const record = [join(prefix, 'bin/stackprobe'), 'record', '-c', configFile('')];
  const command = ['--', build('recursion.c'), '1', '300'];
  const { stdout, stderr } = await start([...record, '-o', '-', ...command], { cwd: dirname(prefix), env }).done;
  assert.ok(new Stacks(stdout).percent(/;main;descend;bottom/) > 80, stderr);
  for (const output of ['x.svg', 'x.html']) {
    assert.equal((await start([...record, '-o', output, ...command], { cwd: prefix, env }).done).status, 0);
  }
}

slowTest('the packed package installs without a compiler, and records', KERNEL, async () => {
  const [copy, folder] = [scratch(), scratch()];
  // Packing builds dist/ anew, and other tests are running from the checkout's.
  cpSync(REPO, copy, { recursive: true, filter: (path) => !/\/(node_modules|\.git|\.cache)$/.test(path) });
  symlinkSync(join(REPO, 'node_modules'), join(copy, 'node_modules'));
  execFileSync('npm', ['pack', '--pack-destination', folder], { cwd: copy, stdio: 'pipe' });
  await installAndRecord(join(folder, readdirSync(folder)[0]));
});

test('a git URL installs without a compiler, and records', KERNEL, async () => {
  await installAndRecord(`git+file://${REPO}`);
});
