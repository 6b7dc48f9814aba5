// Real Podman and Docker, each with its storage moved. They run in the service's own PID and mount namespaces, with no
// network and with /proc/sys read-only, so that nothing of the machine's is touched or profiled.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { removeCgroups } from '../support/cgroups.js';
import { scratch, until } from '../support/cli.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { build, Stacks } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const PRIVATE = `mount --bind -o ro /proc/sys /proc/sys
  for folder in /run /var/lib /dev/shm /etc/docker; do [ ! -d $folder ] || mount -t tmpfs none $folder; done`;

/** Runs the script that `scriptFor` gives, and expects these containers, each a service of its own name. */
async function check(t, names, scriptFor) {
  const [storage, image] = [scratch(), scratch()];
  const cgroup = `stackprobe-test-${process.pid}-engine`;
  build('recursion.c', ['-static'], { name: 'app', folder: image });
  const receiver = await startReceiver();
  const script = scriptFor({ storage, image, cgroup: `/${cgroup}` });
  const starting = startService(t, 'general = { aggregation_period = 1 }', {
    args: ['--pyroscope', receiver.url],
    setUp: `${PRIVATE}; mount -t tmpfs none ${storage}\nunshare --net sh -ec '${script}' >&2 &`,
  });
  t.after(() => removeCgroups(cgroup));
  const service = await starting;
  const weightOf = (name) =>
    new Stacks(service.stored()).weight(new RegExp(`^\\[Con\\]${name};\\[\\d+\\]app;.*;main;`));
  await until('named stacks', () => names.every((name) => weightOf(name) > 1e6)).catch(() =>
    assert.fail(service.output.stderr),
  );
  await service.stop();
  const ofApp = receiver.profiles.filter(({ stacks }) => stacks.some(({ frames }) => frames[0] === 'app'));
  assert.deepEqual([...new Set(ofApp.map(({ labels }) => labels.service_name))].sort(), names);
}

for (const [where, isMoved] of [
  ['its usual folder', false],
  ['a moved folder', true],
]) {
  test(`a Podman container in ${where} gets its name`, needsKernel('gcc', 'podman'), (t) =>
    check(t, ['cart'], ({ storage, image, cgroup }) => {
      const podman = `podman ${isMoved ? `--root ${storage}` : ''} --cgroup-manager cgroupfs --events-backend none --runtime runc`;
      return `tar c -C ${image} . | ${podman} import -q - shop
        ${podman} run --name cart --network none --cgroup-parent ${cgroup} --ulimit host shop /app 1 60000`;
    }),
  );

  test(`Docker containers in ${where} get their names, and a task its stable one`, needsKernel('gcc', 'dockerd'), (t) =>
    check(t, ['cart', 'shop_web'], ({ storage, image, cgroup }) => {
      const offline = '--bridge none --iptables=false --ip-forward=false --ip-masq=false';
      return `dockerd ${isMoved ? `--data-root ${storage}` : ''} ${offline} --cgroup-parent ${cgroup} --log-level error &
        until docker version >/dev/null 2>&1; do sleep 0.2; done
        tar c -C ${image} . | docker import - shop
        docker run -d --network none --name cart shop /app 1 60000
        docker run --network none --name shop_web.1.k3j4 --label com.docker.swarm.service.name=shop_web shop /app 1 60000`;
    }),
  );
}
