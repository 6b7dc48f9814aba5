// The protocol is in debuginfod(8). The cache is laid out as a debug folder, with an empty file for each recent miss.

import { createReadStream, createWriteStream, existsSync, statSync } from 'node:fs';
import { readdir, rename, rm, utimes, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { messageOf } from '../../base/errors.js';
import { httpRequest } from '../../base/http-request.js';
import { log } from '../../base/log.js';
import { pathForBuildId } from '../../binary/symbols/debug-files.js';
import { maskedUrl } from '../../config/addresses.js';
import { makeFolder } from '../../store/atomic-file.js';
import { withElfAt } from './debug-folders.js';
import { type ClientVariables, readHeaders } from './debuginfod-environment.js';

const BUILD_ID = /^([0-9a-f]{2}){2,64}$/;
const MISS_MS = 10 * 60_000;
/** A server may have to unpack a package before it answers. */
const TIMEOUT_MS = 30_000;
/** This much must come within each timeout. */
const PROGRESS_BYTES = 100 << 10;
const MAX_TIME_MS = 10 * 60_000;
/** A server that fails for this many files in a row is left alone for a while. */
const MAX_FAILURES_IN_A_ROW = 3;
/** How a server says that a file is larger than the client will take. */
const NOT_ACCEPTABLE = 406;
const CACHED_NAME = /^[0-9a-f]{2}\/[0-9a-f]+\.debug(\.\d+)?$/;

export interface DebuginfodSettings extends ClientVariables {
  urls: string[];
  cacheFolder: string;
  cacheMb: number;
}

type Headers = Record<string, string>;
/** What is `missing` is remembered in the cache. The last two may go better with other variables, or soon. */
type Outcome = 'found' | 'missing' | 'too large' | 'failed';

/** Gives the file's bytes, unless it is plain at once that they are of no use. */
async function open(url: string, maxBytes: number, headers: Headers, signal: AbortSignal): Promise<Readable | Outcome> {
  if (url.startsWith('file:')) {
    const stats = statSync(fileURLToPath(url), { throwIfNoEntry: false });
    return !stats?.isFile() ? 'missing' : stats.size > maxBytes ? 'too large' : createReadStream(fileURLToPath(url));
  }
  const answer = await httpRequest({
    url,
    headers: { ...headers, 'X-DEBUGINFOD-MAXSIZE': String(maxBytes) },
    // A redirect to another origin, such as a bucket's, goes without them.
    sensitiveHeaders: Object.keys(headers),
    signal,
  });
  const { status, data } = answer;
  const isTooLarge =
    status === NOT_ACCEPTABLE || (status === 200 && Number(answer.headers['content-length']) > maxBytes);
  if (status === 200 && !isTooLarge) return data;
  data.destroy();
  if (isTooLarge || status === 404) return isTooLarge ? 'too large' : 'missing';
  throw new Error(`status ${status}${status === 401 || status === 403 ? '; check DEBUGINFOD_HEADERS_FILE' : ''}`);
}

export class Debuginfod {
  /** When a server, or one file of it, began to be left alone, oldest first. */
  private readonly pausedAtMs = new Map<string, number>();
  private readonly failuresInARow = new Map<string, number>();

  constructor(private readonly settings: DebuginfodSettings) {}

  /** Whether `find` may give a file. */
  isWorthAsking(buildId: string): boolean {
    if (!BUILD_ID.test(buildId) || this.settings.urls.length === 0) return false;
    const stats = existsSync(this.pathOf(buildId)) && statSync(this.pathOf(buildId), { throwIfNoEntry: false });
    return !stats || stats.size > 0 || Date.now() - stats.mtimeMs > MISS_MS;
  }

  /** Gives the path of the debug file, from the cache or else from the first server that has it. It never rejects. */
  async find(buildId: string): Promise<string | undefined> {
    const path = this.pathOf(buildId);
    try {
      if (!this.isWorthAsking(buildId)) return undefined;
      if (statSync(path, { throwIfNoEntry: false })?.size) {
        await utimes(path, new Date(), new Date()).catch(() => {});
        return path;
      }
      const headers = await this.headers();
      if (!headers) return undefined;
      await makeFolder(dirname(path));
      let isMissing = true;
      for (const server of this.settings.urls) {
        const outcome = await this.ask(server, buildId, headers);
        if (outcome === 'found') return await this.trim(path).then(() => path);
        isMissing &&= outcome === 'missing';
      }
      if (isMissing) await writeFile(path, '');
    } catch (error) {
      log.warn(
        `cannot use the debuginfod cache in ${this.settings.cacheFolder}: ${messageOf(error)}`,
        'debuginfod cache',
      );
    }
    return undefined;
  }

  private pathOf(buildId: string): string {
    return pathForBuildId(this.settings.cacheFolder, buildId);
  }

  /** They are read for each file, so that a rotated secret needs no restart. */
  private async headers(): Promise<Headers | undefined> {
    const { headersFile } = this.settings;
    try {
      return headersFile ? await readHeaders(headersFile) : {};
    } catch (error) {
      log.warn(
        `debuginfod is not asked, since DEBUGINFOD_HEADERS_FILE ${headersFile} cannot be used: ${messageOf(error)}`,
      );
      return undefined;
    }
  }

  private async ask(server: string, buildId: string, headers: Headers): Promise<Outcome> {
    const { pausedAtMs, failuresInARow } = this;
    const url = `${server.replace(/\/+$/, '')}/buildid/${buildId}/debuginfo`;
    for (const [paused, atMs] of pausedAtMs) if (performance.now() - atMs > MISS_MS) pausedAtMs.delete(paused);
    if (pausedAtMs.has(server) || pausedAtMs.has(url)) return 'failed';
    const outcome = await this.download(url, buildId, headers).catch((error): Outcome => {
      log.warn(`cannot get ${buildId} from debuginfod at ${maskedUrl(server)}: ${messageOf(error)}`, server);
      return 'failed';
    });
    if (outcome === 'too large') {
      const limit = this.maxBytes === this.settings.maxBytes ? 'DEBUGINFOD_MAXSIZE' : 'general.debuginfod_cache_mb';
      log.warn(`what ${maskedUrl(server)} has for ${buildId} is larger than ${limit}, and is not used`);
    }
    if (outcome === 'too large' || outcome === 'failed') pausedAtMs.set(url, performance.now());
    const failures = outcome === 'failed' ? (failuresInARow.get(server) ?? 0) + 1 : 0;
    failuresInARow.set(server, failures % MAX_FAILURES_IN_A_ROW);
    if (failures === MAX_FAILURES_IN_A_ROW) pausedAtMs.set(server, performance.now());
    return outcome;
  }

  private get maxBytes(): number {
    return Math.min(Math.floor(this.settings.cacheMb * 2 ** 20), this.settings.maxBytes ?? Infinity);
  }

  private async download(url: string, buildId: string, headers: Headers): Promise<Outcome> {
    const temporary = `${this.pathOf(buildId)}.${crypto.getRandomValues(new Uint32Array(1))[0]}`;
    const { timeoutMs = TIMEOUT_MS, maxTimeMs = MAX_TIME_MS } = this.settings;
    const [{ maxBytes }, request] = [this, new AbortController()];
    const { signal } = request;
    const abortAfter = (ms: number, name: string) =>
      setTimeout(() => request.abort(new Error(`it was too slow for ${name}, which is ${ms / 1000} s`)), ms);
    const [stalled, overdue] = [
      abortAfter(timeoutMs, 'DEBUGINFOD_TIMEOUT'),
      abortAfter(maxTimeMs, 'DEBUGINFOD_MAXTIME'),
    ];
    let bytes = 0;
    const watched = async function* (pieces: AsyncIterable<Buffer>) {
      for await (const piece of pieces) {
        if ((bytes % PROGRESS_BYTES) + piece.length >= PROGRESS_BYTES) stalled.refresh();
        bytes += piece.length;
        if (bytes > maxBytes) throw new RangeError();
        yield piece;
      }
    };
    try {
      const body = await open(url, maxBytes, headers, signal);
      if (typeof body === 'string') return body;
      await pipeline(body, watched, createWriteStream(temporary, { mode: 0o640 }), { signal });
      if (withElfAt(temporary, (elf) => elf.buildId) !== buildId) {
        log.warn(`${maskedUrl(url)} is not for that build id, and is not used`);
        return 'missing';
      }
      await rename(temporary, this.pathOf(buildId));
      return 'found';
    } catch (error) {
      if (bytes > maxBytes) return 'too large';
      throw signal.aborted ? signal.reason : error;
    } finally {
      clearTimeout(stalled);
      clearTimeout(overdue);
      await rm(temporary, { force: true });
    }
  }

  /** Drops what was used longest ago, down to the cap, and the misses that have run out. */
  private async trim(kept: string): Promise<void> {
    const folder = join(this.settings.cacheFolder, '.build-id');
    const files = (await readdir(folder, { recursive: true })).flatMap((name) => {
      const stats = CACHED_NAME.test(name) && statSync(join(folder, name), { throwIfNoEntry: false });
      return stats ? { path: join(folder, name), bytes: stats.size, usedMs: stats.mtimeMs } : [];
    });
    let excess = files.reduce((sum, { bytes }) => sum + bytes, 0) - this.settings.cacheMb * 2 ** 20;
    for (const { path, bytes, usedMs } of files.sort((a, b) => a.usedMs - b.usedMs)) {
      if (path === kept || (bytes === 0 ? Date.now() - usedMs < MISS_MS : excess <= 0)) continue;
      await rm(path, { force: true });
      excess -= bytes;
    }
  }
}
