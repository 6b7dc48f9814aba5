// Eleven services in seven languages, on real frameworks and under a steady load, in which incidents can be planted.

import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { Agent, createServer, get } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startService } from '../agent/running-service.js';
import { seededRandom } from '../bench/generated-profiles.js';
import { installLoads, NODE_APPLICATIONS } from '../bench/real-loads.js';
import { SYSTEM_PYTHON } from '../python/pythons.js';
import { limitedCgroup } from '../support/cgroups.js';
import { scratch, stackprobe } from '../support/cli.js';
import { build, WORKLOADS } from '../support/recording.js';
import { answering, freePort } from '../support/servers.js';

const SERVERS = ['orders', 'quotes', 'catalog', 'Ledger', 'rates', 'thumbs', 'avatars', 'mailer', 'wiki'];
const MEAN_GAP_MS = 100;
const MAX_WAITING_REQUESTS = 8;
/** The services are steady for this long before the first incident. */
const CALM_MS = 100_000;

const source = (name) => join(WORKLOADS, 'outage', name);

/** Gives the shell commands that start the services in a folder. */
function commandsFor(folder, ports, cgroups) {
  const jars = '/usr/share/tomcat10/lib/*:/usr/share/tomcat10/bin/tomcat-juli.jar';
  execFileSync('javac', ['-cp', jars, '-d', folder, source('Ledger.java')]);
  const images = (name) => `${build('outage/images.c', ['-g', '-levent'], { name })} ${name} ${ports[name]}`;
  const inCgroup = (cgroup, command) => `sh -c 'echo 0 > ${cgroup}/cgroup.procs; exec ${command}'`;
  const bin = `/usr/lib/postgresql/${readdirSync('/usr/lib/postgresql').at(-1)}/bin`;
  const asPostgres = `setpriv --reuid=postgres --regid=postgres --clear-groups ${bin}`;
  execFileSync('sh', ['-c', `${asPostgres}/initdb --no-sync -A trust data`], { cwd: folder });
  installLoads();
  return [
    `${asPostgres}/postgres -D data -h '' -k ${folder} -F`,
    `until ${bin}/pg_isready -h ${folder}; do sleep 0.2; done; DATABASE=${folder} ${SYSTEM_PYTHON} ${source('orders.py')}`,
    `${SYSTEM_PYTHON} ${source('quotes.py')}`,
    `NODE_PATH=${NODE_APPLICATIONS}/node_modules ${process.execPath} ${source('catalog.cjs')}`,
    `java -Xmx400m -Xmn24m -XX:+UseG1GC -cp '.:${jars}' books.Ledger`,
    build('outage/rates.go'),
    `while :; do ${inCgroup(cgroups.memory, images('thumbs'))}; done`,
    inCgroup(cgroups.cpu, images('avatars')),
    `ruby ${source('mailer.rb')}`,
    `taskset -c 0 nice php -q -S 127.0.0.1:${ports.wiki} ${source('wiki.php')}`,
    `taskset -c 0 ${build('outage/backup.c', ['-g'])}`,
  ];
}

/** Asks a server for its page at random moments, until the test ends. */
async function keepAsking(port, random, signal) {
  const agent = new Agent({ keepAlive: true });
  let waiting = 0;
  for (; !signal.aborted; await sleep(MEAN_GAP_MS * (0.5 + random()))) {
    if (waiting >= MAX_WAITING_REQUESTS) continue;
    waiting++;
    get({ host: '127.0.0.1', port, agent }, (response) => response.resume())
      .on('error', () => {})
      .on('close', () => waiting--);
  }
  agent.destroy();
}

/** Starts the services and stackprobe in a PID namespace. The clients, and one service that they call, are outside it. */
export async function startRig(t, config) {
  const [folder, ports] = [scratch(), {}];
  chmodSync(folder, 0o777);
  for (const name of [...SERVERS, 'outside']) ports[name] = await freePort();
  const outside = createServer(({ url }, response) => setTimeout(() => response.end('1'), url === '/slow' ? 500 : 1));
  outside.listen(ports.outside, '127.0.0.1');
  t.after(() => outside.close().closeAllConnections());
  const cgroups = {
    cpu: limitedCgroup(t, 'cpu', [{}, {}]),
    memory: limitedCgroup(t, 'memory', [
      { 'memory.limit_in_bytes': '64M', 'memory.swappiness': '0' },
      { 'memory.max': '64M', 'memory.swap.max': '0' },
    ]),
  };
  const commands = commandsFor(folder, ports, cgroups).map((command) => `(${command}) >/dev/null 2>&1 & `);
  const variables = Object.entries(ports).map(([name, port]) => `PORT_${name}=${port}`);
  const setUp = `(set +e; cd ${folder}; ulimit -c 0; export ${variables.join(' ')}; ${commands.join('')} wait) &`;
  const service = await startService(t, config, { setUp, folder: process.env.STACKPROBE_TEST_STORE, isBusy: false });
  const stopping = new AbortController();
  t.after(() => stopping.abort());
  for (const [index, name] of SERVERS.entries()) {
    await answering(`http://127.0.0.1:${ports[name]}/`);
    void keepAsking(ports[name], seededRandom(index), stopping.signal);
  }
  const setQuota = (us) =>
    existsSync(join(cgroups.cpu, 'cpu.max'))
      ? writeFileSync(join(cgroups.cpu, 'cpu.max'), `${us ?? 'max'} 100000`)
      : writeFileSync(join(cgroups.cpu, 'cpu.cfs_quota_us'), String(us ?? -1));
  const turn = (name, isOn) => {
    if (name === 'quota') setQuota(isOn ? 1000 : undefined);
    else if (isOn) writeFileSync(join(folder, name), '');
    else rmSync(join(folder, name), { force: true });
  };
  return {
    folder: service.folder,
    /** Plants incidents in an order and at times that the seed gives, and returns them with those times. */
    async plant(incidents, seed) {
      const random = seededRandom(Math.imul(seed, 0x9e3779b1));
      // One with no length goes on to the end, so it comes early enough to be seen.
      const order = incidents.map((incident) => ({ incident, key: random() * (incident.seconds ? 1 : 0.3) }));
      const planted = [];
      await sleep(CALM_MS);
      for (const { incident } of order.sort((a, b) => a.key - b.key)) {
        turn(incident.name, true);
        planted.push({ ...incident, atMs: Date.now() });
        if (incident.seconds) setTimeout(turn, 1000 * incident.seconds, incident.name, false);
        await sleep(1000 * (Math.min(incident.seconds ?? 0, 15) + 3 + 6 * random()));
      }
      await sleep(30_000);
      writeFileSync(join(service.folder, 'planted.json'), JSON.stringify(planted));
      return planted;
    },
    async explain() {
      await service.stop();
      return JSON.parse(
        (await stackprobe(['explain', '--json', '--from', '-2h', '--output-dir', service.folder])).stdout,
      );
    },
  };
}

/** A finding is false if it is of no planted incident's service and time. */
export function judge(planted, findings) {
  // Puma rewrites its command line, which leaves only the interpreter's name.
  const serviceOf = (name = '') =>
    name
      .replace(/^ruby$/, 'mailer')
      .split(/[/.]/)
      .find((part) => [...SERVERS, 'backup', 'postgres'].includes(part));
  const lateMs = ({ from }, { atMs }) => Date.parse(from) - atMs;
  const isAbout = (finding, incident) =>
    [finding, finding.cause].some((of) => [incident.service, incident.cause].includes(serviceOf(of?.service) ?? '')) &&
    lateMs(finding, incident) > -1000 * (incident.within ?? 5) &&
    lateMs(finding, incident) < 1000 * ((incident.seconds ?? Infinity) + 5);
  const names = (finding, incident) =>
    serviceOf(finding.service) === incident.service &&
    Math.abs(lateMs(finding, incident)) <= 1000 * (incident.within ?? 5) &&
    finding.function.includes(incident.function) &&
    new RegExp(`^(${incident.patterns})$`).test(finding.pattern);
  return {
    found: planted.map((incident) => ({ ...incident, finding: findings.find((finding) => names(finding, incident)) })),
    untrue: findings.filter((finding) => !planted.some((incident) => isAbout(finding, incident))),
  };
}
