import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { scratch, start } from '../support/cli.js';
import { needsKernel } from '../support/requirements.js';
import { serve, writeHistory } from './history.js';

const AS_ROOT = needsKernel('gcc', 'setpriv', 'curl', 'unshare');
const NOBODY = 65534;
const ROUTES = [
  '',
  'viewer.js',
  'missing',
  ...['timeline', 'profile', 'download', 'findings'].map((name) => `api/${name}`),
];

const settings = await writeHistory();
const server = await serve(settings.dir);
after(server.stop);

async function curl(uid, url, ...flags) {
  const user = ['setpriv', `--reuid=${uid}`, `--regid=${uid}`, '--clear-groups'];
  const { stdout } = await start([...user, 'curl', '-qsi', '--noproxy', '*', ...flags, url]).done;
  return { status: Number(stdout.split(' ')[1]), text: stdout };
}

test('another user is refused on every route, and told what to do', AS_ROOT, async () => {
  for (const route of ROUTES) {
    const { status, text } = await curl(NOBODY, `${server.url}${route}?format=folded&from=0&token=wrong`);
    assert.deepEqual([status, /token_file/.test(text), /nginx/.test(text)], [401, true, false], route);
  }
  assert.equal((await curl(0, `${server.url}api/timeline`)).status, 200);
});

test('the token works as a header, and once in the URL, which it then leaves', AS_ROOT, async () => {
  const timeline = `${server.url}api/timeline`;
  assert.equal((await curl(NOBODY, timeline, '-H', `Authorization: Bearer ${server.token}`)).status, 200);
  const { status, text } = await curl(NOBODY, `${server.url}?type=offcpu&token=${server.token}`);
  assert.deepEqual([status, /^location: (.*)\r$/im.exec(text)[1]], [303, './?type=offcpu']);
  const [, cookie] = /^set-cookie: ([^;]*); HttpOnly/im.exec(text);
  assert.equal((await curl(NOBODY, timeline, '-b', cookie)).status, 200);
  assert.equal((await curl(NOBODY, timeline, '-b', cookie.replace('=', '=x'))).status, 401);
});

test('a user needs no token once the files themselves are open to them', AS_ROOT, async () => {
  const statusOfNobody = async () => (await curl(NOBODY, `${server.url}api/timeline`)).status;
  execFileSync('chmod', ['755', settings.dir, settings.general.flame_dir]);
  assert.equal(await statusOfNobody(), 401);
  execFileSync('chgrp', ['-R', String(NOBODY), settings.dir]);
  assert.equal(await statusOfNobody(), 200);
  execFileSync('chmod', ['700', settings.dir]);
  assert.equal(await statusOfNobody(), 401);
});

test("the service's viewer takes the token in its file, which stays out of the log", AS_ROOT, async (t) => {
  const file = join(scratch(), 'token');
  writeFileSync(file, 'first-secret\n');
  const service = await startService(t, `http = { listen = "127.0.0.1:0"; token_file = "${file}" }`);
  const [url] = await service.logged(/http:\S+/);
  const statusWith = async (token) => (await curl(NOBODY, url, '-H', `Authorization: Bearer ${token}`)).status;
  assert.deepEqual(
    [await statusWith('first-secret'), await statusWith(''), (await curl(0, url)).status],
    [200, 401, 200],
  );
  writeFileSync(file, 'second-secret');
  assert.deepEqual([await statusWith('first-secret'), await statusWith('second-secret')], [401, 200]);
  assert.doesNotMatch(service.output.stderr, /secret/);
});
