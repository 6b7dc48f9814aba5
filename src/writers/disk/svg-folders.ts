import { join } from 'node:path';
import type { SvgFacts } from '../../render/svg.js';
import { namesIn, statIfThere } from '../../store/folder-listing.js';
import { readSvgFacts, WINDOW_SVG_NAME } from './svg-names.js';

/** The index shows this many of a day's newest windows. More would be thinner than a pixel in the index. */
const MAX_WINDOWS = 1500;
/** A folder's time is coarse, so one that changed more lately than this may change again unseen. */
const SETTLED_MS = 2000;

export interface WindowSvg extends SvgFacts {
  name: string;
}

/** It is the same for as long as a folder has not changed. NaN, which equals nothing, where that cannot be told. */
export async function versionOf(folder: string): Promise<number> {
  const modifiedMs = (await statIfThere(folder))?.mtimeMs ?? 0;
  return Math.abs(Date.now() - modifiedMs) > SETTLED_MS ? modifiedMs : Number.NaN;
}

/** Knows what the SVGs in the days' folders say of themselves, so that each is read once. */
export class SvgFolders {
  private readonly known = new Map<string, { version: number; windows: WindowSvg[]; isInUse: boolean }>();

  /** Lists the windows in the order of time, which is not that of their names once local time has gone back. */
  async windowsIn(folder: string): Promise<WindowSvg[]> {
    const [known, version] = [this.known.get(folder), await versionOf(folder)];
    const windows = known?.version === version ? known.windows : await this.read(folder, known?.windows ?? []);
    this.known.set(folder, { version, windows, isInUse: true });
    return windows;
  }

  /** Forgets the folders that have not been asked for since the last call. */
  forgetIdle(): void {
    for (const [folder, known] of this.known) {
      if (!known.isInUse) this.known.delete(folder);
      known.isInUse = false;
    }
  }

  private async read(folder: string, earlier: WindowSvg[]): Promise<WindowSvg[]> {
    const byName = new Map(earlier.map((window) => [window.name, window]));
    const names = (await namesIn(folder, 'files')).filter((name) => WINDOW_SVG_NAME.test(name));
    const windows: WindowSvg[] = [];
    for (const name of names.slice(-MAX_WINDOWS)) {
      const facts = byName.get(name) ?? (await readSvgFacts(join(folder, name)));
      if (facts) windows.push({ ...facts, name });
    }
    return windows.sort((a, b) => a.fromMs - b.fromMs);
  }
}
