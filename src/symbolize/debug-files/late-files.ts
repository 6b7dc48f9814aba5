import { realpathSync } from 'node:fs';
import pLimit from 'p-limit';
import { sharedFileOf } from '../../binary/symbols/debug-files.js';
import { DebugFolders, withElfAt } from './debug-folders.js';
import { Debuginfod } from './debuginfod.js';
import type { NameSources } from './sources.js';

const MAX_DOWNLOADS = 4;

/** Finds debug files by build id: in the folders first, and then by debuginfod. */
export class LateFiles {
  readonly folders?: DebugFolders;
  private readonly debuginfod: Debuginfod;
  private readonly downloading = pLimit(MAX_DOWNLOADS);
  private readonly underWay = new Map<string, Promise<string | undefined>>();

  /** The service's own process must not wait for a folder, so it leaves those to its readers. */
  constructor(sources: NameSources, { looksInFolders = true } = {}) {
    this.folders = looksInFolders ? new DebugFolders(sources.folders) : undefined;
    this.debuginfod = new Debuginfod(sources.debuginfod);
  }

  mayHave(buildId: string): boolean {
    return this.folders?.find(buildId) !== undefined || this.debuginfod.isWorthAsking(buildId);
  }

  /** Finds a debug file, along with the file that dwz has made for it if it needs one. */
  async find(buildId: string, mayAsk = true): Promise<{ path: string; sharedPath?: string } | undefined> {
    const find = async (id: string) => this.folders?.find(id) ?? (mayAsk ? this.fetch(id) : undefined);
    const path = await find(buildId);
    const sharedId = path && withElfAt(path, sharedFileOf)?.buildId;
    const sharedPath = sharedId && (await find(sharedId));
    return path ? { path, sharedPath: sharedPath ? realpathSync(sharedPath) : undefined } : undefined;
  }

  private fetch(buildId: string): Promise<string | undefined> {
    const fetching =
      this.underWay.get(buildId) ??
      this.downloading(() => this.debuginfod.find(buildId)).finally(() => this.underWay.delete(buildId));
    this.underWay.set(buildId, fetching);
    return fetching;
  }
}
