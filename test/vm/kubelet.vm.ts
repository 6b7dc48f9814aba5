// The image, in the DaemonSet's Pod, under a real kubelet and containerd on the oldest kernel, beside another Pod.
import assert from 'node:assert/strict';
import { readFileSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { busyService } from '../agent/running-service.js';
import { REPO, scratch } from '../support/cli.js';
import { daemonSet } from '../support/manifests.js';
import { builtPackage } from '../support/packages.js';
import { needsPrograms } from '../support/requirements.js';
import { runInGuest } from './guest.js';
import { baseFolder, run, writeFiles } from './images.js';

const SCRIPT = `set -eux
trap 'tail -n 15 *.log /var/log/pods/*/*/*.log' EXIT
eventually() {
  for _ in $(seq 200); do "$@" 2>/dev/null && return; sleep 10; done
  return 1
}
node -e 'http.createServer((request, response) => request.resume().on("end", () => {
  fs.appendFileSync("/work/out/uploads", decodeURIComponent(request.url) + "\\n");
  response.end();
})).listen(4040, "127.0.0.1")' &
containerd --config node/containerd.toml >containerd.log 2>&1 &
eventually test -S /run/containerd/containerd.sock
for image in images/*; do ctr -n k8s.io images import --snapshotter native "$image"; done
mkdir -p /var/log/containers /var/log/pods
./kubelet --config node/kubelet.json --housekeeping-interval 2m >kubelet.log 2>&1 &
svg=/var/log/stackprobe/stacktrace/oncpu/latest.svg
eventually grep -q serve_requests $svg
eventually grep -q pod=web-0 /work/out/uploads
cp $svg /var/log/pods/stackprobe_*/stackprobe/*.log /work/out
wget -qO- http://127.0.0.1:9464/metrics >/work/out/metrics`;

/** Returns a folder of archives. */
function buildImages(name) {
  const [storage, folder] = [scratch(), scratch()];
  const buildah = (...args) =>
    String(
      run('buildah', ['--root', `${storage}/root`, '--runroot', `${storage}/run`, '--storage-driver', 'vfs', ...args]),
    ).trim();
  const base = buildah('from', 'scratch');
  buildah('copy', base, baseFolder(), '/');
  buildah('copy', '--chmod', '755', base, busyService(), '/busy-service');
  buildah('config', '--entrypoint', '["/bin/busybox", "sleep", "1d"]', base);
  buildah('commit', base, 'localhost/base:1');
  const context = dirname(builtPackage('.tar.gz'));
  const options = ['--pull-never', '--isolation', 'chroot', '--build-arg', 'BASE=localhost/base:1'];
  buildah('build', ...options, '-f', join(REPO, 'conf/Containerfile'), '-t', name, context);
  for (const [index, image] of ['localhost/base:1', name].entries())
    buildah('push', image, `docker-archive:${folder}/${index}.tar:${image}`);
  return folder;
}

/** Without an API server there is no ConfigMap, so a folder of the node stands for it. */
function nodeFiles({ template, settings }) {
  const folder = scratch();
  const pod = (metadata, spec) => JSON.stringify({ apiVersion: 'v1', kind: 'Pod', metadata, spec });
  const volumes = template.spec.volumes.map(({ configMap, ...volume }) =>
    configMap ? { ...volume, hostPath: { path: '/work/files/node/settings' } } : volume,
  );
  // Under emulation the kubelet alone fills the CPU, and a Pod that asks for a fiftieth of it gets no more.
  const [container] = template.spec.containers;
  container.resources.requests.cpu = '900m';
  container.startupProbe.failureThreshold = container.livenessProbe.failureThreshold = 200;
  const app = {
    name: 'app',
    image: 'localhost/base:1',
    command: ['/busy-service'],
    resources: { limits: { cpu: '100m' } },
  };
  writeFiles(folder, {
    'pods/stackprobe.json': pod(
      { ...template.metadata, name: 'stackprobe', namespace: 'stackprobe' },
      { ...template.spec, volumes },
    ),
    'pods/web.json': pod(
      { name: 'web-0', namespace: 'shop' },
      { hostNetwork: true, securityContext: { runAsUser: 65534 }, containers: [app] },
    ),
    // Naming the kubelet's own frames takes minutes under emulation.
    'settings/stackprobe.conf': `${settings.replace(/http:[^"]*/, 'http://127.0.0.1:4040')}
      general = { aggregation_period = 30; period = 30; sample_period = 50; whitelist_enable = true; cpu_budget_percent = 0 };
      application = ( { namespace = "shop" } );`,
    'containerd.toml': `version = 2
      [plugins."io.containerd.grpc.v1.cri"]
      sandbox_image = "localhost/base:1"
      containerd.snapshotter = "native"`,
    'kubelet.json': JSON.stringify({
      ...{
        apiVersion: 'kubelet.config.k8s.io/v1beta1',
        kind: 'KubeletConfiguration',
        staticPodPath: '/work/files/node/pods',
      },
      ...{
        enableServer: false,
        healthzPort: 0,
        resolvConf: '',
        makeIPTablesUtilChains: false,
        runtimeRequestTimeout: '10m',
      },
      ...{
        authentication: { webhook: { enabled: false } },
        authorization: { mode: 'AlwaysAllow' },
        evictionHard: { 'nodefs.available': '1%' },
      },
    }),
  });
  return folder;
}

test("the other Pod's profile has its namespace, Pod and container", needsPrograms('kubelet', 'buildah'), async () => {
  const manifests = daemonSet();
  const kubelet = realpathSync(String(run('sh', ['-c', 'command -v kubelet'])).trim());
  const files = {
    kubelet,
    images: buildImages(manifests.template.spec.containers[0].image),
    node: nodeFiles(manifests),
  };
  const guest = { kernel: '5.10', systemd: true, cpus: 1, packages: ['containerd', 'runc'], timeoutMs: 2_400_000 };
  const { status, output, outDir } = await runInGuest(SCRIPT, { ...guest, files });
  assert.equal(status, 0, output);
  const read = (name) => readFileSync(join(outDir, name), 'utf8');
  assert.match(read('latest.svg'), /\[Pod\]web-0-guest.*\[Con\]app.*busy-service/s);
  assert.match(
    read('uploads'),
    /name=shop_app\.cpu\{service_name=shop\/app,namespace=shop,pod=web-0-guest,container=app,node=guest\}/,
  );
  assert.match(read('metrics'), /^stackprobe_build_info\{version="[\d.]+",node="24\./m);
  assert.doesNotMatch(read('0.log'), /error:/);
});
