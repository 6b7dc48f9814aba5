// Runs the DaemonSet's container under runc, with its arguments, mounts and capabilities. A PID namespace of the test's
// own stands for the node, and this machine's /usr, Node and checkout stand for the image.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ISOLATED, librariesOfNode, REPO, STACKPROBE, scratch, start, until } from '../support/cli.js';
import { daemonSet } from '../support/manifests.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { needsKernel } from '../support/requirements.js';
import { busyService, outputsIn } from './running-service.js';

const bind = (source, destination, mode = 'ro') => ({ source, destination, type: 'bind', options: ['rbind', mode] });

/** Makes a bundle, and returns its folder. */
function bundle({ id, args, uid, capabilities = [], mounts = [], namespaces }) {
  const folder = scratch();
  mkdirSync(join(folder, 'rootfs'));
  const system = ['/usr', '/lib', '/lib64', '/etc/ld.so.cache'].filter(existsSync);
  const image = [...system, process.execPath, ...librariesOfNode(), REPO, busyService()];
  const config = {
    ociVersion: '1.0.2',
    root: { path: 'rootfs', readonly: true },
    process: {
      args,
      cwd: '/',
      user: { uid, gid: uid },
      capabilities: { bounding: capabilities, effective: capabilities, permitted: capabilities },
    },
    mounts: [
      { destination: '/proc', type: 'proc', source: 'proc' },
      { destination: '/dev', type: 'tmpfs', source: 'tmpfs' },
      { destination: '/sys', type: 'sysfs', source: 'sysfs', options: ['ro'] },
      ...image.map((path) => bind(path, path)),
      ...mounts,
    ],
    linux: {
      cgroupsPath: `/${id}`,
      namespaces: namespaces.map((type) => ({ type })),
      // What containerd hides from a container that is not privileged.
      maskedPaths: ['/proc/kcore', '/proc/keys', '/proc/timer_list', '/sys/firmware'],
      readonlyPaths: ['/proc/bus', '/proc/fs', '/proc/irq', '/proc/sys'],
    },
  };
  writeFileSync(join(folder, 'config.json'), JSON.stringify(config));
  return folder;
}

test("the DaemonSet's container names another user's process in another Pod", needsKernel('gcc', 'runc'), async (t) => {
  const { template, settings: shipped } = daemonSet();
  const pod = template.spec;
  const [{ args, securityContext, volumeMounts }] = pod.containers;
  assert.ok(pod.hostNetwork && securityContext.readOnlyRootFilesystem);

  const receiver = await startReceiver();
  const [targetId, agentId] = [randomBytes(32).toString('hex'), randomBytes(32).toString('hex')];
  const volumes = Object.fromEntries(pod.volumes.map(({ name }) => [name, scratch()]));
  const settings = shipped.replace(/http:[^"]*/, receiver.url).replace('127.0.0.1:9464', '127.0.0.1:0');
  writeFileSync(join(volumes.settings, 'stackprobe.conf'), `${settings}general = { aggregation_period = 1 }`);
  writeFileSync(join(volumes['container-logs'], `web-0_shop_app-${targetId}.log`), '');

  const target = bundle({ id: targetId, args: [busyService()], uid: 65534, namespaces: ['mount', 'pid'] });
  const agent = bundle({
    id: agentId,
    args: [...STACKPROBE, ...args],
    uid: securityContext.runAsUser,
    // Only kernels before 5.11 need that one, and a sandbox may not have it to give.
    capabilities: securityContext.capabilities.add.flatMap((name) => (name === 'SYS_RESOURCE' ? [] : `CAP_${name}`)),
    mounts: volumeMounts.map(({ name, mountPath, readOnly }) => bind(volumes[name], mountPath, readOnly ? 'ro' : 'rw')),
    namespaces: ['mount', 'ipc', 'cgroup', ...(pod.hostPID ? [] : ['pid'])],
  });
  const runc = `runc --root ${scratch()}`;
  const script = `
    ${runc} run -d -b ${target} ${targetId}
    ${runc} run -b ${agent} ${agentId} </dev/null & agent=$!
    read stop
    ${runc} kill ${agentId} TERM; wait $agent; status=$?
    ${runc} delete --force ${targetId}
    exit $status`;
  const node = start([...ISOLATED, 'sh', '-c', script]);
  const stop = () => node.child.stdin.end() && node.done;
  t.after(stop);

  const isNamed = ({ labels, stacks }) =>
    labels.service_name === 'shop/app' &&
    labels.pod === 'web-0' &&
    stacks.some(({ frames }) => frames.includes('serve_requests'));
  await until('a named upload', () => receiver.profiles.some(isNamed) || /error/.test(node.output.stderr)).catch(() =>
    assert.fail(node.output.stderr),
  );
  const { status, stderr } = await stop();
  assert.equal(status, 0, stderr);
  assert.doesNotMatch(stderr, /warning:|error:/);
  assert.equal(receiver.total() / 1000, outputsIn(volumes.data).storeTotal());
});
