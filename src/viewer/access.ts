// Who may use the viewer: a local user who could read the store anyway, or whoever has the token.

import { execFile } from 'node:child_process';
import { createHash, timingSafeEqual } from 'node:crypto';
import { readFile, realpath, stat } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { messageOf, UsageError } from '../base/errors.js';
import { whenSafeToSpawn } from '../base/spawn-gate.js';
import { loopbackUserOf } from '../linux/socket-owner.js';
import { KIND_NAMES } from '../profile/kinds.js';
import { datesIn, namesIn } from '../store/folder-listing.js';
import { rollUpsFolder, windowsFolder } from '../store/layout.js';

const MAX_LOOKUP_MS = 5000;
const [READ, SEARCH] = [4, 1];

/** The token in a file, which `http.token_file` names. */
export async function tokenIn(file: string): Promise<string> {
  const text = await readFile(file, 'utf8').catch((error: unknown) => {
    throw new UsageError(`cannot read http.token_file: ${messageOf(error)}`);
  });
  if (!/^[!-~]+$/.test(text.trim())) throw new UsageError(`http.token_file must hold a token, and only that: ${file}`);
  return text.trim();
}

export function isSameToken(given: string | undefined, token: string | undefined): boolean {
  const hashOf = (text: string) => createHash('sha256').update(text).digest();
  return !!given && !!token && timingSafeEqual(hashOf(given), hashOf(token));
}

/** Browsers share cookies among a host's ports, so each viewer's has its own name. */
const cookieName = ({ socket }: IncomingMessage): string => `stackprobe-${socket.localPort}`;

/** It has no path, so behind a proxy it holds for the viewer's own folder. */
export const cookieFor = (request: IncomingMessage, token: string): string =>
  `${cookieName(request)}=${Buffer.from(token).toString('base64url')}; HttpOnly; SameSite=Lax`;

export function carriesToken(request: IncomingMessage, token: string | undefined): boolean {
  const { authorization = '', cookie = '' } = request.headers;
  const start = `${cookieName(request)}=`;
  const inCookies = cookie
    .split(/; */)
    .filter((pair) => pair.startsWith(start))
    .map((pair) => Buffer.from(pair.slice(start.length), 'base64url').toString());
  return [/^bearer +(.+)/i.exec(authorization)?.[1], ...inCookies].some((given) => isSameToken(given, token));
}

/** `id` asks the host's user database, which may be LDAP. A user that it does not know has no groups. */
function groupsOf(uid: number): Promise<number[]> {
  return new Promise((resolve) =>
    whenSafeToSpawn(() =>
      execFile('id', ['-G', String(uid)], { timeout: MAX_LOOKUP_MS }, (_, stdout) =>
        resolve((stdout.match(/\d+/g) ?? []).map(Number)),
      ),
    ),
  );
}

/** The newest stored file of each kind. The store's own folder proves nothing, as it may be older and open to all. */
async function newestFiles(flameDir: string): Promise<string[]> {
  const paths: string[] = [];
  for (const folder of KIND_NAMES.flatMap((kind) => [windowsFolder(flameDir, kind), rollUpsFolder(flameDir, kind)])) {
    const date = (await datesIn(folder)).at(-1);
    const name = date && (await namesIn(join(folder, date), 'files')).at(-1);
    if (name) paths.push(await realpath(join(folder, date, name)));
  }
  return paths;
}

async function mayReadStore(uid: number, flameDir: string): Promise<boolean> {
  if (uid === 0 || uid === process.geteuid?.()) return true;
  const [groups, files] = await Promise.all([groupsOf(uid), newestFiles(flameDir)]);
  const permits = async (path: string, wanted: number): Promise<boolean> => {
    const stats = await stat(path);
    const bits = stats.mode >> (stats.uid === uid ? 6 : groups.includes(stats.gid) ? 3 : 0);
    return (bits & wanted) !== 0 && (dirname(path) === path || permits(dirname(path), SEARCH));
  };
  return files.length > 0 && (await Promise.all(files.map((path) => permits(path, READ)))).every(Boolean);
}

/** A connection has one user, so it is judged once for each store. */
const verdicts = new WeakMap<Socket, { flameDir: string; isAllowed: Promise<boolean> }>();

export function comesFromStoreReader({ socket }: IncomingMessage, flameDir: string): Promise<boolean> {
  const known = verdicts.get(socket);
  if (known?.flameDir === flameDir) return known.isAllowed;
  const isAllowed = loopbackUserOf(socket)
    .then((uid) => uid !== undefined && mayReadStore(uid, flameDir))
    .catch(() => false);
  verdicts.set(socket, { flameDir, isAllowed });
  return isAllowed;
}
