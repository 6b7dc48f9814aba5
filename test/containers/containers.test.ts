import assert from 'node:assert/strict';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { Containers, serviceName } from '../../src/targets/containers/containers.js';
import { dockerRootsIn } from '../../src/targets/containers/process-clues.js';
import { scriptNameOf } from '../../src/targets/script-name.js';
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
const SNAP = 'var/snap/docker/common/var-lib-docker';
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
  ['Docker as a snap', `/docker/${ID}`, DOCKER.replace('var/lib/docker', SNAP), { Name: '/db' }, { container: 'db' }],
  ...[
    ['ECS', 'ecs-shop-7-web-c2e8a1', { 'com.amazonaws.ecs.container-name': 'web' }, 'web'],
    [
      "ECS's pause",
      'ecs-shop-7-internalecspause-c2',
      { 'com.amazonaws.ecs.container-name': '~internal~ecs~pause' },
      'POD',
    ],
    ['Swarm', 'shop_web.1.k3j4h5g6f7d8s9a0q1w2e3r4t', { 'com.docker.swarm.service.name': 'shop_web' }, 'shop_web'],
  ].map(([what, task, Labels, container]) => [
    what,
    `/ecs/0123456789abcdef0123456789abcdef/${ID}`,
    DOCKER,
    { Name: `/${task}`, Config: { Labels } },
    { container },
  ]),
  [
    "Podman's pause",
    `/machine.slice/libpod-${ID}.scope`,
    `${STORAGE}/containers.json`,
    [{ id: ID, names: ['0123456789ab-infra'] }],
    { container: 'POD' },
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

test("a Pod's pause container has one name, even where only the kubelet's folders are in view", () => {
  const containers = new Containers(write(scratch(), `var/log/pods/shop_web-0_${UID}/x`));
  const cgroup = `0::/kubepods/pod${UID}/${ID}`;
  containers.placeOf(cgroup, { comm: 'runc:[2:INIT]' });
  assert.equal(serviceName(containers.placeOf(cgroup, { comm: 'pause' }), 'pause'), 'shop/POD');
});

test('a service keeps its name across connections, and apart from those in other machines', () => {
  const expected = {
    '/system.slice/system-sshd.slice/sshd@12-10.0.0.1:22-10.0.0.9:51234.service': 'sshd',
    '/system.slice/sshd@3-4097-::1:22-::1:40000.service': 'sshd',
    '/system.slice/systemd-coredump@0-4242-0.service': 'systemd-coredump',
    '/system.slice/job@6f1c2d3e-1111-2222-3333-444455556666.service': 'job',
    '/system.slice/run-u187.service': 'comm',
    '/system.slice/run-r0123456789abcdef0123456789abcdef.service': 'comm',
    '/system.slice/postgresql@15-main.service': 'postgresql@15-main',
    '/system.slice/ceph-osd@3.service': 'ceph-osd@3',
    '/lxc.payload.web/system.slice/nginx.service': 'web/nginx',
    '/lxc.payload.web/init.scope': 'web/comm',
    '/lxc/101/ns/system.slice/nginx.service': '101/nginx',
    '/lxc.monitor.web': 'comm',
    '/machine.slice/systemd-nspawn@db.service/payload/system.slice/nginx.service': 'db/nginx',
    '/machine.slice/systemd-nspawn@db.service/supervisor': 'systemd-nspawn@db',
    '/machine.slice/machine-my\\x2ddb.scope/payload': 'my-db/comm',
    '/machine.slice/machine-lxc\\x2d77\\x2dold.scope/system.slice/cron.service': 'old/cron',
    '/machine.slice/machine-qemu\\x2d1\\x2dvm.scope/libvirt/vcpu0': 'comm',
  };
  const serviceOf = (path) => serviceName(new Containers(scratch()).placeOf(`1:name=systemd:${path}\n0::/\n`), 'comm');
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((path) => [path, serviceOf(path)])), expected);
});

test("Docker's folder is found from a container's mounts, on whichever disk it is", () => {
  const theirs = `9 8 0:5 / / rw - overlay overlay rw\n10 9 8:17 /my\\040docker/containers/${ID}/hostname /etc/hostname rw`;
  const ours = '1 0 8:1 / / rw\n2 1 8:17 / /srv rw\n3 1 8:17 /other /mnt rw\n4 1 8:17 /my\\040docker /d rw\n';
  assert.deepEqual(dockerRootsIn(theirs, ours), ['/srv/my docker', '/d']);
  fc.assert(
    fc.property(fc.string(), fc.string(), (one, other) => Array.isArray(dockerRootsIn(`${one}\n${theirs}`, other))),
    propertyRuns(),
  );
});

test("an interpreter's command line gives its script, module or jar", () => {
  const expected = {
    '/usr/bin/node --max-old-space-size=512 -r dotenv/config /srv/shop/server.js --port 80': 'server.js',
    'node -e code': undefined,
    'python3.11 -u -X dev -m http.server 80': 'http.server',
    'python3 -Bmcelery worker': 'celery',
    'python3 -W ignore /opt/venv/bin/gunicorn app:main': 'gunicorn',
    'python3 -c code file': undefined,
    'java -Xmx1g -cp a.jar:b.jar com.shop.Main x': 'com.shop.Main',
    'java @options --add-opens a/b=c -jar /opt/checkout.jar': 'checkout.jar',
    'ruby -I lib bin/rails server': 'rails',
    'php -d memory_limit=1G artisan queue:work': 'artisan',
    'dotnet exec Shop.Api.dll': 'Shop.Api.dll',
    'bash -o pipefail ./backup.sh': 'backup.sh',
    'sh -ec code': undefined,
    'nginx -c app.conf': undefined,
    python3: undefined,
  };
  const found = Object.keys(expected).map((line) => [line, scriptNameOf(`${line} `.split(' '))]);
  assert.deepEqual(Object.fromEntries(found), expected);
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
