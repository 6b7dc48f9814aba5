// Large real programs that keep two cores busy, and keep showing new code. They and their clients stay on loopback.

import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readdirSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { REPO, scratch, start, until } from '../support/cli.js';
import { WORKLOADS } from '../support/recording.js';

export const NODE_APPLICATIONS = join(REPO, '.cache/bench');
const PYTHON = '/usr/bin/python3';

/** This needs the network, which the loads themselves do not have. */
export function installLoads() {
  if (existsSync(join(NODE_APPLICATIONS, 'node_modules/json-server'))) return;
  const packages = ['verdaccio@6.1.6', 'json-server@0.17.4'];
  execFileSync('npm', ['install', '--prefix', NODE_APPLICATIONS, '--ignore-scripts', ...packages], { stdio: 'pipe' });
}

function folderWith(files) {
  const folder = scratch();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

/** A server's log would fill our memory, so it is dropped. */
const quietly = (command, cwd) => start(['sh', '-c', 'exec "$@" >/dev/null 2>&1', 'sh', ...command], { cwd });

/** Waits for a web server, and then asks it for these pages in turn, without end. */
async function browse(port, paths) {
  const url = `http://127.0.0.1:${port}`;
  await until(url, async () => (await fetch(url + paths[0]).catch(() => undefined))?.ok, 120_000, 200);
  const script = `local paths, at = {${paths.map((path) => `"${path}"`)}}, 0
    request = function() at = at % #paths + 1; return wrk.format("GET", paths[at]) end`;
  return quietly(['wrk', '-t1', '-c2', '-d10h', '-s', join(folderWith({ 'pages.lua': script }), 'pages.lua'), url]);
}

function javac() {
  const home = dirname(dirname(realpathSync('/usr/bin/javac')));
  const folder = scratch();
  execFileSync('jar', ['xf', join(home, 'lib/src.zip'), 'java.base', 'java.xml'], { cwd: folder });
  return quietly(['/usr/bin/java', '-Xmx768m', join(WORKLOADS, 'CompileForever.java'), folder], folder);
}

async function django() {
  const folder = scratch();
  const run = (...args) => execFileSync(PYTHON, args, { cwd: folder, stdio: 'pipe' });
  run('-m', 'django', 'startproject', 'site_', '.');
  const settings = `from site_.settings import *
DEBUG, ALLOWED_HOSTS = False, ['127.0.0.1']
MIDDLEWARE.append('loaded.signed_in')
def signed_in(respond):
    def middleware(request):
        from django.contrib.auth.models import User
        request.user = User.objects.get(username='user0')
        return respond(request)
    return middleware`;
  writeFileSync(join(folder, 'loaded.py'), settings);
  run('manage.py', 'migrate');
  const users = `from django.contrib.auth.models import User
User.objects.bulk_create([User(username=f'user{n}', is_staff=True, is_superuser=True) for n in range(200)])`;
  run('manage.py', 'shell', '-c', users);
  const options = ['-b', '127.0.0.1:8001', '-e', 'DJANGO_SETTINGS_MODULE=loaded'];
  const server = quietly([PYTHON, '-m', 'gunicorn', ...options, 'site_.wsgi'], folder);
  const pages = ['', 'auth/user/', 'auth/user/?q=user1', 'auth/user/5/change/', 'auth/group/add/', 'password_change/'];
  await browse(
    8001,
    pages.map((page) => `/admin/${page}`),
  );
  return server;
}

async function verdaccio() {
  const modules = join(NODE_APPLICATIONS, 'node_modules');
  const names = readdirSync(modules)
    .filter((name) => /^[a-z]/.test(name))
    .slice(0, 30);
  const config = `storage: storage
auth: { htpasswd: { file: htpasswd } }
packages: { '**': { access: $all, publish: $all } }
web: { rateLimit: { max: 1000000000 } }
log: { type: stdout, level: http }`;
  const folder = folderWith({ 'config.yaml': config });
  const options = ['-c', 'config.yaml', '-l', '127.0.0.1:8002'];
  const server = quietly([process.execPath, join(modules, 'verdaccio/bin/verdaccio'), ...options], folder);
  const url = 'http://127.0.0.1:8002';
  await until(url, async () => (await fetch(url).catch(() => undefined))?.ok, 120_000, 200);
  for (const name of names) {
    const { default: manifest } = await import(join(modules, name, 'package.json'), { with: { type: 'json' } });
    const [file, data] = [`${name}-${manifest.version}.tgz`, btoa(name)];
    const body = JSON.stringify({
      name,
      'dist-tags': { latest: manifest.version },
      versions: { [manifest.version]: { ...manifest, name, dist: { tarball: `${url}/${name}/-/${file}` } } },
      _attachments: { [file]: { data, length: name.length } },
    });
    await fetch(`${url}/${name}`, { method: 'PUT', body, headers: { 'content-type': 'application/json' } });
  }
  const pagesOf = (name) => [`/${name}`, `/${name}/latest`, `/-/verdaccio/data/sidebar/${name}`];
  await browse(8002, [...names.flatMap(pagesOf), '/', '/-/verdaccio/data/packages', '/-/v1/search?text=a', '/missing']);
  return server;
}

function redis() {
  const server = quietly(['redis-server', '--bind', '127.0.0.1', '--port', '8003', '--save', ''], scratch());
  const tests = 'set,get,incr,lpush,lpop,sadd,spop,hset,zadd,zpopmin,mset';
  quietly(['sh', '-c', `sleep 1; exec redis-benchmark -p 8003 -l -q -c 4 -P 16 -n 20000 -r 10000 -t ${tests}`]);
  return server;
}

async function tomcat() {
  const config = `<Server port="-1"><Service name="s"><Connector address="127.0.0.1" port="8004"/>
    <Engine name="e" defaultHost="h"><Host name="h" appBase="webapps">
    <Context path="" docBase="/usr/share/tomcat10-examples/examples"><Resources allowLinking="true"/></Context>
    </Host></Engine></Service></Server>`;
  const base = folderWith({ 'conf/server.xml': config, 'webapps/.keep': '' });
  execFileSync('cp', ['/usr/share/tomcat10/etc/web.xml', '/usr/share/tomcat10/etc/catalina.properties', 'conf'], {
    cwd: base,
  });
  const home = ['-Dcatalina.home=/usr/share/tomcat10', `-Dcatalina.base=${base}`];
  const jars = ['bootstrap', 'tomcat-juli'].map((name) => `/usr/share/tomcat10/bin/${name}.jar`).join(':');
  const server = quietly(['/usr/bin/java', '-Xmx512m', ...home, '-cp', jars, 'org.apache.catalina.startup.Bootstrap']);
  const servlets = ['HelloWorld', 'RequestInfo', 'RequestHeader', 'RequestParam', 'Cookie'];
  const pages = ['el/basic-arithmetic', 'el/functions', 'el/composite', 'tagfiles/products', 'simpletag/repeat'];
  const client = await browse(8004, [
    ...servlets.map((name) => `/servlets/servlet/${name}Example`),
    ...pages.map((page) => `/jsp/jsp2/${page}.jsp`),
    '/index.html',
  ]);
  return { ...server, client };
}

async function httpbin() {
  const server = quietly([PYTHON, '-m', 'gunicorn', '-b', '127.0.0.1:8005', 'httpbin:app']);
  const pages = 'get?a=1 html xml gzip deflate uuid headers cookies links/20/0 stream/5 encoding/utf8 status/418';
  await browse(
    8005,
    pages.split(' ').map((page) => `/${page}`),
  );
  return server;
}

async function jsonServer() {
  const rows = (count, row) => Array.from({ length: count }, (_, index) => ({ id: index + 1, ...row(index) }));
  const posts = rows(200, (index) => ({ title: `post ${index}`, views: (index * 37) % 101 }));
  const comments = rows(600, (index) => ({ body: `comment ${index}`, postId: 1 + (index % 200) }));
  const folder = folderWith({ 'db.json': JSON.stringify({ posts, comments }) });
  const program = join(NODE_APPLICATIONS, 'node_modules/json-server/lib/cli/bin.js');
  const server = quietly([process.execPath, program, '-H', '127.0.0.1', '-p', '8006', 'db.json'], folder);
  const queries = ['/7', '?_sort=views&_limit=20', '?q=post+1', '/9?_embed=comments', '?views_gte=90', '/3/comments'];
  await browse(8006, [...queries.map((query) => `/posts${query}`), '/comments?_expand=post&_page=2']);
  return server;
}

async function postgres() {
  const folder = scratch();
  chmodSync(folder, 0o777);
  const bin = `/usr/lib/postgresql/${readdirSync('/usr/lib/postgresql').at(-1)}/bin`;
  const asPostgres = (program, ...args) => [
    ...['setpriv', '--reuid=postgres', '--regid=postgres', '--clear-groups', join(bin, program), ...args],
  ];
  const run = ([program, ...args]) => execFileSync(program, args, { cwd: folder, stdio: 'pipe' });
  run(asPostgres('initdb', '--no-sync', 'data'));
  const server = quietly(asPostgres('postgres', '-D', 'data', '-h', '', '-k', folder, '-F'), folder);
  await until('PostgreSQL', async () => (await start([join(bin, 'pg_isready'), '-h', folder]).done).status === 0);
  run(asPostgres('pgbench', '-h', folder, '-i', '-s', '2'));
  quietly(asPostgres('pgbench', '-h', folder, '-c', '2', '-T', '36000'), folder);
  return server;
}

/** The service is tuned on the first, and only measured on the second. Each starts its servers, and gives them by name. */
export const LOADS = {
  tuned: { javac, django, verdaccio, redis },
  untuned: { tomcat, httpbin, jsonServer, postgres },
};

export async function startLoad(name) {
  const started = Object.entries(LOADS[name]).map(async ([program, startIt]) => [program, await startIt()]);
  return Object.fromEntries(await Promise.all(started));
}
