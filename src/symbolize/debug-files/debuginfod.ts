// The protocol is in debuginfod(8). The cache is laid out as a debug folder, with an empty file for each recent miss.

import { createWriteStream, existsSync, statSync } from 'node:fs';
import { readdir, rename, rm, utimes, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../../base/errors.js';
import { httpRequest } from '../../base/http-request.js';
import { log } from '../../base/log.js';
import { pathForBuildId } from '../../binary/symbols/debug-files.js';
import { maskedUrl } from '../../config/addresses.js';
import { makeFolder } from '../../store/atomic-file.js';
import { withElfAt } from './debug-folders.js';

const BUILD_ID = /^([0-9a-f]{2}){2,64}$/;
const MISS_MS = 10 * 60_000;
/** A server may have to unpack a package before it answers. */
const ANSWER_MS = 30_000;
const DOWNLOAD_MS = 10 * 60_000;
const CACHED_NAME = /^[0-9a-f]{2}\/[0-9a-f]+\.debug(\.\d+)?$/;

export interface DebuginfodSettings {
  urls: string[];
  cacheFolder: string;
  cacheMb: number;
}

export class Debuginfod {
  /** A server that did not answer is left alone for a while. */
  private readonly failedAtMs = new Map<string, number>();

  constructor(private readonly settings: DebuginfodSettings) {}

  /** Whether `find` may give a file. */
  isWorthAsking(buildId: string): boolean {
    if (!BUILD_ID.test(buildId) || this.settings.urls.length === 0) return false;
    const stats = existsSync(this.pathOf(buildId)) && statSync(this.pathOf(buildId), { throwIfNoEntry: false });
    return !stats || stats.size > 0 || Date.now() - stats.mtimeMs > MISS_MS;
  }

  /** The path of the debug file, from the cache or else from the first server that has it. Never rejects. */
  async find(buildId: string): Promise<string | undefined> {
    const path = this.pathOf(buildId);
    try {
      if (!this.isWorthAsking(buildId)) return undefined;
      if (statSync(path, { throwIfNoEntry: false })?.size) {
        await utimes(path, new Date(), new Date()).catch(() => {});
        return path;
      }
      await makeFolder(dirname(path));
      let isMissing = true;
      for (const url of this.settings.urls) {
        const outcome =
          Date.now() - (this.failedAtMs.get(url) ?? 0) < MISS_MS ? 'failed' : await this.download(url, buildId);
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

  private async download(url: string, buildId: string): Promise<'found' | 'missing' | 'failed'> {
    const temporary = `${this.pathOf(buildId)}.${crypto.getRandomValues(new Uint32Array(1))[0]}`;
    const maxBytes = this.settings.cacheMb * 2 ** 20;
    const signal = AbortSignal.timeout(DOWNLOAD_MS);
    let [bytes, problem] = [0, ''];
    try {
      const { status, data } = await httpRequest({
        url: `${url.replace(/\/+$/, '')}/buildid/${buildId}/debuginfo`,
        timeout: ANSWER_MS,
        signal,
      });
      if (status !== 200) data.destroy();
      if (status === 404) return 'missing';
      if (status !== 200) throw new Error(`status ${status}`);
      const capped = async function* (pieces: AsyncIterable<Buffer>) {
        for await (const piece of pieces) {
          bytes += piece.length;
          if (bytes > maxBytes) return;
          yield piece;
        }
      };
      await pipeline(data, capped, createWriteStream(temporary, { mode: 0o640 }), { signal });
      if (bytes > maxBytes) problem = 'is larger than general.debuginfod_cache_mb';
      else if (withElfAt(temporary, (elf) => elf.buildId) !== buildId) problem = 'is not for that build id';
      if (problem) log.warn(`what ${maskedUrl(url)} has for ${buildId} ${problem}, and is not used`);
      else await rename(temporary, this.pathOf(buildId));
      return problem ? 'missing' : 'found';
    } catch (error) {
      this.failedAtMs.set(url, Date.now());
      log.warn(`cannot ask debuginfod at ${maskedUrl(url)}: ${messageOf(error)}`, url);
      return 'failed';
    } finally {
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
