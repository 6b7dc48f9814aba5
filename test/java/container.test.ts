import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratch } from '../support/cli.js';
import { record, startWorkload } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';
import { JDKS, MAIN_THREAD, WHOLE_DEEP } from './jdks.js';

const NOBODY = 65534;

function writeBundle(bundle, jdk, name) {
  const bind = (source, destination = source) => ({ source, destination, type: 'bind', options: ['bind', 'ro'] });
  const [java, ...args] = jdk.command('-Xrs', '-XX:+DisableAttachMechanism', 'demo.Deep', '120', '300');
  const shared = ['/usr', '/lib', '/lib64', '/etc', join(jdk.home, '../..'), jdk.classes].filter(existsSync);
  const config = {
    ociVersion: '1.0.2',
    root: { path: 'root', readonly: true },
    process: { args: [java, ...args], cwd: '/', user: { uid: NOBODY, gid: NOBODY }, noNewPrivileges: true },
    mounts: [{ destination: '/proc', type: 'proc', source: 'proc' }, ...shared.map((path) => bind(path))],
    linux: { cgroupsPath: `/${name}`, namespaces: ['pid', 'mount', 'network', 'ipc'].map((type) => ({ type })) },
  };
  mkdirSync(join(bundle, 'root'));
  chmodSync(bundle, 0o755);
  writeFileSync(join(bundle, 'config.json'), JSON.stringify(config));
}

for (const jdk of JDKS) {
  const title = `a JVM that refuses attaching, as another user in a read-only container, never notices (${jdk.home})`;
  test(title, needsKernel(jdk.javac, 'runc'), async (t) => {
    const bundle = scratch();
    const name = `stackprobe-java-${process.pid}`;
    const runc = ['--root', join(bundle, 'state')];
    writeBundle(bundle, jdk, name);
    t.after(() => spawnSync('runc', [...runc, 'delete', '--force', name]));
    const container = await startWorkload(t, ['runc', ...runc, 'run', '--bundle', bundle, name]);
    const { pid } = JSON.parse(execFileSync('runc', [...runc, 'state', name]));
    assert.match(readFileSync(`/proc/${pid}/status`, 'utf8'), new RegExp(`^Uid:\\t${NOBODY}`, 'm'));

    const stacks = await record(['--pid', pid, '--duration', 3, '--frequency', 1500, '--threads']);
    stacks.only(MAIN_THREAD).assertShare(WHOLE_DEEP, 98);
    container.child.stdin.end('stop');
    assert.deepEqual(await container.done, { status: 0, signal: null, stdout: 'ready\ndone\n', stderr: '' });
  });
}
