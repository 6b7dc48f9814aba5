import { join } from 'node:path';
import { withFile } from '../base/spawn-gate.js';
import { localDate } from '../profile/local-time.js';
import type { CapturedProfile } from '../profile/profile.js';
import { FILE_MODE, makeFolder } from '../store/atomic-file.js';
import type { Writer } from './writer.js';

const VERSION = 1;

/** Appends one line of JSON for each aggregation to the day's log. */
export class StatisticsLog implements Writer {
  readonly name = 'statistics';
  readonly job = 'write the statistics log';
  readonly folders: string[];

  constructor(private readonly logDir: string) {
    this.folders = [logDir];
  }

  async write(profiles: CapturedProfile[], statistics: object): Promise<void> {
    const timeMs = profiles.at(0)?.span.untilMs ?? Date.now();
    const line = JSON.stringify({ version: VERSION, time: new Date(timeMs).toISOString(), ...statistics });
    await makeFolder(this.logDir);
    const path = join(this.logDir, `stats-${localDate(timeMs)}.log`);
    await withFile(path, 'a', (file) => file.appendFile(`${line}\n`), FILE_MODE);
  }
}
