import assert from 'node:assert/strict';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { Containers, serviceName } from '../../src/containers/containers.js';
import { scratch } from '../support/cli.js';
import { propertyRuns } from '../support/fuzz.js';

const ID = '0123456789abcdef'.repeat(4);
const UID = '11111111-2222-3333-4444-555555555555';
const POD_SLICE = `kubepods-burstable-pod${UID.replaceAll('-', '_')}.slice`;
const WEB = { namespace: 'shop', pod: 'web-0', container: 'app' };
const CRI = {
  'io.kubernetes.cri.sandbox-namespace': 'shop',
  'io.kubernetes.cri.sandbox-name': 'web-0',
  'io.kubernetes.cri.container-name': 'app',
};
const KUBELET = {
  'io.kubernetes.pod.namespace': 'shop',
  'io.kubernetes.pod.name': 'web-0',
  'io.kubernetes.container.name': 'app',
};
const TASK = `containerd/io.containerd.runtime.v2.task/k8s.io/${ID}/config.json`;
const STORAGE = 'var/lib/containers/storage/overlay-containers';
const DOCKER = `var/lib/docker/containers/${ID}/config.v2.json`;

function write(root, path, content = '') {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), typeof content === 'string' ? content : JSON.stringify(content));
  return root;
}

const CASES = [
  ['containerd', `/kubepods.slice/${POD_SLICE}/cri-containerd-${ID}.scope`, `run/${TASK}`, { annotations: CRI }, WEB],
  ['k3s', `/kubepods/burstable/pod${UID}/${ID}`, `run/k3s/${TASK}`, { annotations: CRI }, WEB],
  [
    'mixed drivers',
    `/system.slice/containerd.service/${POD_SLICE}:cri-containerd:${ID}`,
    `run/${TASK}`,
    { annotations: CRI },
    WEB,
  ],
  [
    'CRI-O',
    `/${POD_SLICE}/crio-${ID}.scope/container`,
    `${STORAGE}/${ID}/userdata/config.json`,
    { annotations: KUBELET },
    WEB,
  ],
  ['the kubelet alone', `/kubepods/pod${UID}/${ID}/child`, `var/log/containers/web-0_shop_app-${ID}.log`, '', WEB],
  ['a cut log name', `/kubepods/pod${UID}/${ID}`, `var/log/containers/web-0_shop_app-${ID.slice(0, 20)}.log`, '', WEB],
  [
    'a Pod folder',
    `/${POD_SLICE}/crio-${ID}.scope`,
    `var/log/pods/shop_web-0_${UID}/x`,
    '',
    { ...WEB, container: '0123456789ab' },
  ],
  ['Docker', `/system.slice/docker-${ID}.scope`, DOCKER, { Name: '/db' }, { container: 'db' }],
  [
    'Docker under a kubelet',
    `/kubepods/pod${UID}/${ID}`,
    DOCKER,
    { Name: '/k8s_app', Config: { Labels: KUBELET } },
    WEB,
  ],
  [
    'Podman',
    `/machine.slice/libpod-${ID}.scope/container`,
    `${STORAGE}/containers.json`,
    [{ id: ID, names: ['db'] }],
    { container: 'db' },
  ],
  ['iSulad', `/isulad/${ID}`, `var/lib/isulad/engines/runc/${ID}/config.json`, { annotations: CRI }, WEB],
  [
    'iSulad alone',
    `/isulad/${ID}`,
    `var/lib/isulad/engines/lcr/${ID}/config.v2.json`,
    { CommonConfig: { Name: 'db' } },
    { container: 'db' },
  ],
  ['a half-written file', `/docker/${ID}`, DOCKER, '{"Name": "/d', { container: '0123456789ab' }],
  ["CRI-O's monitor", `/${POD_SLICE}/crio-conmon-${ID}.scope`, 'unused', '', {}],
  ['a service', '/system.slice/nginx.service/workers', 'unused', '', { unit: 'nginx.service' }],
  ["a user's terminal", '/user.slice/user@1000.service/app.slice/terminal.scope', 'unused', '', {}],
];

for (const [what, cgroup, path, content, expected] of CASES) {
  test(`${what}, on cgroup v2, v1 and hybrid`, () => {
    const root = write(scratch(), path, content);
    const v1 = `3:rdma:/\n2:cpu,cpuacct:${cgroup}\n1:name=systemd:${cgroup}\n`;
    for (const text of [`0::${cgroup}\n`, v1, `${v1}0::/\n`]) {
      assert.deepEqual(new Containers(root).placeOf(text), expected);
    }
  });
}

test('an unknown container is filled in later, in place, and outlives its files', () => {
  const root = scratch();
  const containers = new Containers(root);
  const place = containers.placeOf(`0::/docker/${ID}`);
  assert.deepEqual(place, { container: '0123456789ab' });
  write(root, DOCKER, { Name: '/db' });
  containers.retryUnknown();
  rmSync(join(root, 'var'), { recursive: true });
  containers.retryUnknown();
  assert.equal(containers.placeOf(`0::/docker/${ID}/child`), place);
  assert.deepEqual(place, { container: 'db' });
});

test('the service is the most specific name there is', () => {
  const names = [WEB, { container: 'db' }, { unit: 'nginx.service' }, {}].map((place) => serviceName(place, 'comm'));
  assert.deepEqual(names, ['shop/app', 'db', 'nginx', 'comm']);
});

test('any cgroup text and any JSON give a place of strings', () => {
  const root = scratch();
  const config = fc.oneof(fc.jsonValue(), fc.record({ Name: fc.jsonValue(), Config: fc.jsonValue() }));
  fc.assert(
    fc.property(fc.string(), config, (text, json) => {
      const place = new Containers(write(root, DOCKER, json)).placeOf(`${text}\n0::/docker/${ID}/${text}`);
      assert.ok(place.container);
      assert.ok(Object.values(place).every((value) => typeof value === 'string'));
    }),
    propertyRuns(),
  );
});
