import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, chownSync, copyFileSync, mkdirSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { childrenOf, startService } from '../agent/running-service.js';
import { librariesOfNode, STACKPROBE, scratch, stackprobe, start, until } from '../support/cli.js';
import { build, record, startWorkload } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const KERNEL = needsKernel('gcc', 'setpriv', 'objcopy', 'unshare');
const [NOBODY, GROUP] = [65534, 4242];
const AS_NOBODY = ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, `--groups=${GROUP}`];

/** A folder that all may enter, and in it one that only root and this group may. */
function folders(group) {
  const open = scratch();
  chmodSync(open, 0o755);
  mkdirSync(join(open, 'closed'), { mode: 0o750 });
  chownSync(join(open, 'closed'), 0, group);
  return { open, closed: join(open, 'closed') };
}

for (const [whose, group] of [
  ["root's", 0],
  ["its group's", GROUP],
]) {
  const isRead = group === GROUP;
  const outcome = isRead ? 'gives names' : 'gives no names';

  test(`a debug link into ${whose} folder ${outcome}`, KERNEL, async (t) => {
    const { open, closed } = folders(group);
    const [whole, program] = [build('busy-service.c', ['-g'], { folder: closed }), join(open, 'stripped')];
    execFileSync('objcopy', ['--only-keep-debug', whole, `${whole}.debug`]);
    execFileSync('objcopy', ['-S', `--add-gnu-debuglink=${whole}.debug`, whole, program]);
    symlinkSync(`${whole}.debug`, join(open, 'busy-service.debug'));
    const running = start([...AS_NOBODY, program]);
    t.after(() => running.child.kill());
    await until('the program', () => childrenOf(process.pid).some(({ command }) => command.startsWith(program)));
    assert.equal(/serve_requests/.test((await record(['--duration', 1, '--pid', running.pid])).text), isRead);
    if (isRead) return;
    const command = await record(['--', ...AS_NOBODY, 'timeout', '1', program], { status: 124 });
    assert.doesNotMatch(command.text, /serve_requests/);
    // The operator's own folder is read with our rights.
    const config = `general = { debug_dir = "${closed}" }`;
    assert.match((await record(['--duration', 1, '--pid', running.pid], { config })).text, /serve_requests/);
  });

  test(`a source map in ${whose} folder ${outcome}`, KERNEL, async (t) => {
    const { open, closed } = folders(group);
    for (const file of [process.execPath, ...librariesOfNode()]) copyFileSync(file, join(open, basename(file)));
    writeFileSync(join(closed, 'a.js.map'), '{"version":3,"sources":["mapped.ts"],"names":[],"mappings":"AAAA;AACA"}');
    writeFileSync(
      join(open, 'a.js'),
      'function hot() { for (let i = 0; i < 1e7; i++) Math.sqrt(i); }\nconsole.log("ready"); setInterval(hot, 1);\n' +
        '//# sourceMappingURL=closed/a.js.map\n',
    );
    const command = [...AS_NOBODY, join(open, basename(process.execPath)), join(open, 'a.js')];
    const { pid } = await startWorkload(t, command, {
      cwd: open,
      env: { PATH: process.env.PATH, LD_LIBRARY_PATH: open },
    });
    const { text } = await record(['--duration', 1.5, '--pid', pid]);
    assert.deepEqual([/;hot \(/.test(text), /mapped\.ts/.test(text)], [true, isRead]);
  });
}

test('a recording, and what is made of it, is closed to all but the user who ran sudo', KERNEL, async () => {
  const [recorded, drawn] = ['p.folded', 'p.svg'].map((name) => join(scratch(), name));
  const env = { ...process.env, SUDO_UID: '1234', SUDO_GID: '2345' };
  await stackprobe(['record', '-o', recorded, '--', 'timeout', '0.5', build('busy-service.c')], { env });
  await stackprobe(['render', '-o', drawn, recorded], { env });
  for (const { uid, gid, mode } of [statSync(recorded), statSync(drawn)])
    assert.deepEqual([uid, gid, mode & 0o777], [1234, 2345, 0o600]);
});

test('SIGUSR1 opens no debugger in the service, its helpers, record or serve', KERNEL, async (t) => {
  const config = 'general = { aggregation_period = 1 }; http = { listen = "127.0.0.1:0" }';
  const service = await startService(t, config);
  const [url] = await service.logged(/http:\S+/);
  await fetch(`${url}api/timeline`);
  const others = [
    ['serve', '--listen', '127.0.0.1:0', '--output-dir', service.folder],
    ['record', '--pid', String(service.pid), '-o', join(scratch(), 'p.svg')],
  ].map((args) => start([...STACKPROBE, ...args]));
  t.after(() => others.map(({ child }) => child.kill('SIGKILL')));
  await until('both commands', () => others.every(({ output }) => /viewer at|recording/.test(output.stderr)));
  const parents = [service.pid, ...others.map(({ pid }) => pid)];
  const helpers = parents.flatMap(childrenOf).filter(({ command }) => command.includes('dist/jobs/'));
  assert.ok(helpers.length >= 2);
  for (const pid of [...parents, ...helpers.map(({ pid }) => pid)]) spawnSync('kill', ['-USR1', String(pid)]);
  await service.aggregations(2);
  const listening = execFileSync('ss', ['-Hltnp'], { encoding: 'utf8' }).split('\n');
  const portsOf = (pid) => listening.filter((line) => line.includes(`pid=${pid},`)).length;
  assert.deepEqual([...parents, ...helpers.map(({ pid }) => pid)].map(portsOf), [1, 1, 0, ...helpers.map(() => 0)]);
});
