import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../base/errors.js';
import { withFile } from '../base/spawn-gate.js';
import { ALL_DETAIL } from '../profile/detail.js';
import type { KindName } from '../profile/kinds.js';
import { datesIn, namesIn } from './folder-listing.js';
import { DESCRIPTION, JOURNAL, STACKS, TREE, WINDOW_NAME, windowsFolder } from './layout.js';
import { readStoredAsync } from './stored-file.js';
import { openParts } from './window-reader.js';
import { WindowWriter } from './window-writer.js';

/** The paths of the windows that have not been closed, oldest first. Journals that outlived a close are removed. */
export async function unclosedWindows(flameDir: string, kind: KindName): Promise<string[]> {
  const paths: string[] = [];
  for (const date of await datesIn(windowsFolder(flameDir, kind))) {
    const folder = join(windowsFolder(flameDir, kind), date);
    const names = await namesIn(folder, 'files');
    for (const name of names.filter((each) => each.endsWith(JOURNAL))) {
      const id = WINDOW_NAME.exec(name)?.[1];
      if (!id) continue;
      if (names.includes(id + DESCRIPTION)) await rm(join(folder, name), { force: true });
      else paths.push(join(folder, id));
    }
  }
  return paths;
}

/** Takes an unclosed window up again, or removes it if none of it reached the disk. */
export async function reopenWindow(path: string, kind: KindName): Promise<WindowWriter | undefined> {
  const stacks = await readStoredAsync(path + STACKS).catch((error: unknown) => {
    if (codeOf(error) !== 'ENOENT') throw error;
  });
  if (!stacks) {
    await rm(path + JOURNAL, { force: true });
    return undefined;
  }
  const trees = await readStoredAsync(path + TREE).catch(() => Buffer.alloc(0));
  const parts = openParts((await readStoredAsync(path + JOURNAL)).toString(), stacks, () => trees);
  const window = new WindowWriter(path, kind);
  for (const part of parts) window.add(await part.load(undefined, ALL_DETAIL), part.record.totals);
  // The journal may end in half a line, which must not swallow the next.
  await withFile(path + JOURNAL, 'a', (journal) => journal.appendFile('\n'));
  return window;
}
