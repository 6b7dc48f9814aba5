import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../base/errors.js';
import { aggregationOf } from '../profile/aggregation.js';
import { CallTree } from '../profile/call-tree.js';
import { ALL_DETAIL } from '../profile/detail.js';
import { FrameTable } from '../profile/frame-table.js';
import type { KindName } from '../profile/kinds.js';
import { datesIn, namesIn } from './folder-listing.js';
import { DESCRIPTION, JOURNAL, STACKS, TREE, WINDOW_NAME, windowsFolder } from './layout.js';
import { partsInJournal } from './packed/tree-file.js';
import { readStoredAsync } from './stored-file.js';
import { aggregationsOf, recordsIn } from './window-log.js';
import { loadPart } from './window-reader.js';
import { WindowWriter } from './window-writer.js';

/** The paths of the windows that have not been closed, oldest first. Journals that outlived a close are removed. */
export async function unclosedWindows(flameDir: string, kind: KindName): Promise<string[]> {
  const paths = new Set<string>();
  for (const date of await datesIn(windowsFolder(flameDir, kind))) {
    const folder = join(windowsFolder(flameDir, kind), date);
    const names = new Set(await namesIn(folder, 'files'));
    for (const name of names) {
      const [, id, ending] = WINDOW_NAME.exec(name) ?? [];
      if (ending !== TREE && ending !== JOURNAL) continue;
      if (!names.has(id + DESCRIPTION)) paths.add(join(folder, id));
      else if (ending === JOURNAL) await rm(join(folder, name), { force: true });
    }
  }
  return [...paths];
}

const readIfThere = (path: string): Promise<Buffer | undefined> =>
  readStoredAsync(path).catch((error: unknown) => (codeOf(error) === 'ENOENT' ? undefined : Promise.reject(error)));

/** Takes an unclosed window up again, to close it. One of an earlier version gets a log. Nothing if none of it is stored. */
export async function reopenWindow(path: string): Promise<WindowWriter | undefined> {
  const window = new WindowWriter(path);
  const file = await readIfThere(path + TREE);
  const records = file && recordsIn(file);
  if (records) {
    for (const [index, aggregation] of aggregationsOf(records, new FrameTable()).entries())
      window.addStored(aggregation, records[index].description.totals);
    return window;
  }
  const [journal, stacks] = [await readIfThere(path + JOURNAL), await readIfThere(path + STACKS)];
  if (!journal || !stacks) return rm(path + JOURNAL, { force: true }).then(() => undefined);
  for (const part of partsInJournal(journal.toString(), stacks))
    window.add(aggregationOf(await loadPart(path, part, new CallTree(), ALL_DETAIL)), part.totals);
  await window.save();
  return window;
}
