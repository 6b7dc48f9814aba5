// Sinatra under Puma beside rbspy, and DokuWiki under php-fpm and Apache, all as Debian builds them.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratch, start } from '../support/cli.js';
import { record, Stacks, startRecord } from '../support/recording.js';
import { hasProgram, needs, needsKernel } from '../support/requirements.js';
import { answering, background, freePort } from '../support/servers.js';

const SECONDS = 8;
const SOUND = /^(?!.*\[(truncated|unknown)\])/;
const RBSPY = { ...needsKernel('puma', 'wrk'), ...needs(hasProgram('rbspy'), 'needs rbspy, from conda-forge') };
const load = (url) => start(['wrk', '-t1', '-c1', `-d${SECONDS + 4}`, url]).done;

function fileWith(name, text) {
  const path = join(scratch(), name);
  writeFileSync(path, text);
  return path;
}

const RACK = `require 'sinatra/base'
require 'erb'
require 'json'
class Shop < Sinatra::Base
  ITEMS = (1..300).map { |id| { id: id, name: "item #{id}" } }
  def choose(from) = ITEMS.select { |item| item[:id] > from }.sort_by { |item| item[:name].reverse }
  def describe(items) = erb('<% items.each do |item| %><li><%= item[:name] %></li><% end %>', locals: { items: items })
  def encode(items) = JSON.generate(items)
  get('/items/:from') { items = choose(params[:from].to_i); describe(items) + encode(items) }
end
run Shop`;

test('Sinatra under Puma agrees with rbspy', RBSPY, async (t) => {
  const [port, output] = [await freePort(), join(scratch(), 'rbspy')];
  const url = `http://127.0.0.1:${port}/items/3`;
  const flags = ['-q', '-e', 'production', '-t', '2:2', '-b', `tcp://127.0.0.1:${port}`];
  const { pid } = background(t, ['puma', ...flags, fileWith('config.ru', RACK)]);
  await answering(url);
  const rbspy = `rbspy record --silent --nonblocking --rate 300 --duration ${SECONDS + 2} --format collapsed`;
  const [ours] = await Promise.all([
    record(['--frequency', 500, '--duration', SECONDS, '--pid', pid]),
    start([...rbspy.split(' '), '--pid', String(pid), '--file', output, '--raw-file', `${output}.raw`]).done,
    load(url),
  ]);
  t.diagnostic(`${ours.assertShare(SOUND, 98).toFixed(1)}% whole and named`);
  // rbspy also counts a thread that waits, so shares are of the time inside the framework.
  const inFramework = [ours, new Stacks(readFileSync(output, 'utf8'))].map((stacks) => stacks.only(/[;#]call! /));
  for (const name of ['choose', 'describe', 'encode', 'process_route', 'dispatch!']) {
    const shares = inFramework.map((stacks) => stacks.percent(new RegExp(`[;#]${name} `)));
    t.diagnostic(`${name}: ${shares.map((share) => share.toFixed(1)).join('% here, ')}% by rbspy`);
    assert.ok(shares[0] > 5 && Math.abs(shares[0] - shares[1]) <= 5, name);
  }
});

async function assertWikiNamed(t, pid, url) {
  const script = /\w+\.php/.exec(url)[0];
  await answering(url);
  const recording = startRecord(['--frequency', 500, '--duration', SECONDS, '--pid', pid]);
  await recording.started();
  const [all, { stdout }] = await Promise.all([recording.done, load(url)]);
  assert.doesNotMatch(stdout, /Non-2xx/);
  const named = all
    .only(/;php_execute_script/)
    .assertShare(new RegExp(`^(?!.*\\[unknown\\]).*;\\{main\\} \\(\\w+/${script}\\)`), 95);
  const whole = all.assertShare(SOUND, 95);
  t.diagnostic(`${named.toFixed(1)}% named, ${whole.toFixed(1)}% whole; ${/Latency +(\S+)/.exec(stdout)[1]} a request`);
  assert.ok(all.weight(/;dokuwiki\\Extension\\Event::/) > 0);
}

for (const opcache of [1, 0]) {
  test(
    `DokuWiki under php-fpm, with opcache.enable=${opcache}`,
    needsKernel('php-fpm8.2', 'nginx', 'wrk'),
    async (t) => {
      const [port, inner, folder] = [await freePort(), await freePort(), scratch()];
      const pool = `[global]\nerror_log = ${folder}/log\n[www]\nuser = www-data\nlisten = 127.0.0.1:${inner}
      pm = static\npm.max_children = 2\npm.max_requests = 300`;
      const fpm = ['php-fpm8.2', '-F', '-y', fileWith('fpm.conf', pool), '-d', `opcache.enable=${opcache}`];
      const site = `daemon off; pid ${folder}/pid; events {} http { access_log off; server { listen 127.0.0.1:${port};
      root /usr/share/dokuwiki; location / { include /etc/nginx/fastcgi.conf; fastcgi_pass 127.0.0.1:${inner}; } } }`;
      background(t, ['nginx', '-e', 'stderr', '-c', fileWith('nginx.conf', site)]);
      const { pid } = background(t, fpm);
      // The second is the shortest request that it has.
      for (const page of ['doku.php?id=wiki:welcome', 'lib/exe/manifest.php'])
        await assertWikiNamed(t, pid, `http://127.0.0.1:${port}/${page}`);
    },
  );
}

test("DokuWiki under Apache's module", needsKernel('apache2', 'wrk'), async (t) => {
  const [port, folder] = [await freePort(), scratch()];
  const modules = { mpm_prefork: 'mod_mpm_prefork', authz_core: 'mod_authz_core', php: 'libphp8.2' };
  const lines = [
    ...Object.entries(modules).map(([name, file]) => `LoadModule ${name}_module /usr/lib/apache2/modules/${file}.so`),
    ...[`Listen 127.0.0.1:${port}`, 'ServerName localhost', 'User www-data', 'Group www-data'],
    ...[`PidFile ${folder}/pid`, '<Directory />', 'AllowOverride None', '</Directory>'],
    ...[`ErrorLog ${folder}/log`, 'DocumentRoot /usr/share/dokuwiki', 'SetHandler application/x-httpd-php'],
  ];
  // It signals its whole group when it stops.
  const command = ['apache2', '-DFOREGROUND', '-f', fileWith('apache.conf', lines.join('\n'))];
  const { pid } = background(t, command, { detached: true });
  await assertWikiNamed(t, pid, `http://127.0.0.1:${port}/doku.php?id=wiki:welcome`);
});
