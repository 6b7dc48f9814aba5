// Real containers, each with a program that exists only inside it. The runtimes run in the service's own PID and
// mount namespaces, with empty /run and /var/log, so that nothing of the machine's is touched or profiled.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { removeCgroups } from '../support/cgroups.js';
import { scratch, until } from '../support/cli.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { build, Stacks } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const KERNEL = needsKernel('gcc', 'runc', 'containerd', 'ctr');
const PROGRAM = '/only/here';

/** The program is built on a tmpfs that only the service's mount namespace has, at a path that only the container has. */
function rootfsScript(rootfs, leaf) {
  const program = build('recursion.c', ['-static', `-DLEAF=${leaf}`], { name: 'here' });
  return `mount -t tmpfs none ${rootfs}; mkdir ${rootfs}/only; mv ${program} ${rootfs}${PROGRAM}`;
}

async function checkContainer(t, { cgroup, setUp, labels, leaf }) {
  const receiver = await startReceiver();
  const config = `general = { aggregation_period = 1; period = 2; multi_instance = true; whitelist_enable = true };
    application = ({ namespace = "^${labels.namespace}$"; pod = "${labels.pod}"; container = "${labels.container}" })`;
  const privateFolders = 'mount -t tmpfs none /run; mount -t tmpfs none /var/log';
  const starting = startService(t, config, {
    args: ['--pyroscope', receiver.url],
    setUp: `${privateFolders}; ${setUp}`,
  });
  t.after(() => removeCgroups(cgroup));
  const service = await starting;

  const whole = new RegExp(
    `^\\[Pod\\]${labels.pod};\\[Con\\]${labels.container};\\[\\d+\\]here;_start;.*;main;descend;${leaf}`,
  );
  await until('named stacks', () => new Stacks(service.stored()).weight(whole) > 1e6).catch(() =>
    assert.fail(service.output.stderr),
  );
  await service.stop();
  new Stacks(service.stored()).assertShare(new RegExp(`^\\[Pod\\]${labels.pod};\\[Con\\]${labels.container};`), 100);
  const svgs = readdirSync(join(service.folder, 'stacktrace/oncpu'), { recursive: true }).filter((name) =>
    name.endsWith('.svg'),
  );
  const latest = readFileSync(service.svgs().sort().at(-2), 'utf8');
  for (const name of [`[Pod]${labels.pod}`, `[Con]${labels.container}`, leaf]) assert.ok(latest.includes(name), name);
  assert.ok(
    svgs.some((name) => name.includes('here')),
    `no SVG for the process among ${svgs}`,
  );

  const upload = receiver.profiles.findLast(({ stacks }) => stacks.some(({ frames }) => frames.includes(leaf)));
  for (const [name, value] of Object.entries(labels)) assert.equal(upload.labels[name], value);
  assert.equal(upload.labels.service_name, `${labels.namespace}/${labels.container}`);
  assert.ok(upload.labels.node);
  assert.ok(upload.stacks.every(({ frames }) => !/^\[(Pod|Con|\d+)\]/.test(frames[0])));
}

test("a runc container is named from the kubelet's log links", KERNEL, async (t) => {
  const [bundle, id, cgroup] = [scratch(), randomBytes(32).toString('hex'), `stackprobe-test-${process.pid}-runc`];
  execFileSync('runc', ['spec', '-b', bundle]);
  const spec = JSON.parse(readFileSync(join(bundle, 'config.json'), 'utf8'));
  Object.assign(spec.process, { args: [PROGRAM, '1', '60000'], terminal: false, rlimits: [] });
  spec.linux.cgroupsPath = `/${cgroup}/kubepods/burstable/pod11111111-2222-3333-4444-555555555555/${id}`;
  writeFileSync(join(bundle, 'config.json'), JSON.stringify(spec));
  mkdirSync(join(bundle, 'rootfs'));
  const setUp = `${rootfsScript(join(bundle, 'rootfs'), 'in_runc')}
    mkdir /var/log/containers; touch /var/log/containers/web-0_shop_app-${id}.log
    (sleep 1; runc run -d -b ${bundle} ${id}) &`;
  await checkContainer(t, {
    cgroup,
    setUp,
    leaf: 'in_runc',
    labels: { namespace: 'shop', pod: 'web-0', container: 'app' },
  });
});

test('a containerd container is named from its annotations', KERNEL, async (t) => {
  const [folder, rootfs] = [scratch(), scratch()];
  const [id, cgroup] = [randomBytes(32).toString('hex'), `stackprobe-test-${process.pid}-containerd`];
  writeFileSync(
    join(folder, 'config.toml'),
    `version = 2\nroot = "${folder}/root"\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]`,
  );
  const annotations = Object.entries({
    'sandbox-namespace': 'billing',
    'sandbox-name': 'api-7',
    'container-name': 'server',
  })
    .map(([key, value]) => `--annotation io.kubernetes.cri.${key}=${value}`)
    .join(' ');
  const setUp = `${rootfsScript(rootfs, 'in_containerd')}
    containerd -c ${folder}/config.toml >/dev/null 2>&1 &
    (until ctr version >/dev/null 2>&1; do sleep 0.2; done
     ctr -n k8s.io run -d --cgroup /${cgroup}/kubepods/${id} ${annotations} --rootfs ${rootfs} ${id} ${PROGRAM} 1 60000) &`;
  const labels = { namespace: 'billing', pod: 'api-7', container: 'server' };
  await checkContainer(t, { cgroup, setUp, leaf: 'in_containerd', labels });
});
