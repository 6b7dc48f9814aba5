import { access, rm } from 'node:fs/promises';
import { join } from 'node:path';
import * as v from 'valibot';
import { packageManifest } from '../base/package-files.js';
import { withFile } from '../base/spawn-gate.js';
import type { Settings } from '../config/settings.js';
import type { Aggregation } from '../profile/aggregation.js';
import { KIND_NAMES, type KindName } from '../profile/kinds.js';
import { localDate } from '../profile/local-time.js';
import { appendWhole, FILE_MODE, makeFolder, writeAtomically } from '../store/atomic-file.js';
import { readStoredAsync } from '../store/stored-file.js';
import { Commit, isCommitted } from './commit.js';
import type { Writer } from './writer.js';

const VERSION = 1;

/** Holds the next line until its aggregation is in the store. */
const STAGED_FILE = '.next-line';
const STAGED_LINE = v.pipe(
  v.string(),
  v.parseJson(),
  v.looseObject({ time: v.pipe(v.string(), v.isoTimestamp()), kinds: v.record(v.picklist(KIND_NAMES), v.unknown()) }),
);

export const RUN_FILE = 'service.json';

/** What `status` needs beside the log. It is written at each start and reload. */
export interface RunRecord {
  version: number;
  release: string;
  pid: number;
  started: string;
  configured: string;
  kinds: KindName[];
  aggregation_period: number;
  flame_dir: string;
  svg_dir: string;
  max_mb: number;
}

/** Appends one line of JSON for each aggregation to the day's log. */
export class StatisticsLog implements Writer {
  readonly name = 'statistics';
  readonly job = 'write the statistics log';
  readonly folders: string[];
  private readonly logDir: string;
  private readonly stagedPath: string;

  constructor(private readonly settings: Settings) {
    this.logDir = settings.general.log_dir;
    this.stagedPath = join(this.logDir, STAGED_FILE);
    this.folders = [this.logDir];
  }

  async open(): Promise<void> {
    await this.writeRunRecord();
    await this.recover();
    await rm(this.stagedPath, { force: true });
  }

  async write(aggregations: Aggregation[], statistics: object, commit = new Commit()): Promise<void> {
    const timeMs = aggregations.at(0)?.span.untilMs ?? Date.now();
    const line = `${JSON.stringify({ version: VERSION, time: new Date(timeMs).toISOString(), ...statistics })}\n`;
    await access(join(this.logDir, RUN_FILE)).catch(() => makeFolder(this.logDir).then(() => this.writeRunRecord()));
    // A full disk may have no room for a new file, and still some in the log's last block.
    await withFile(this.stagedPath, 'wx', (file) => file.write(line), FILE_MODE).catch(() => {});
    await commit.staged(this.name);
    await appendWhole(this.pathFor(timeMs), line, { durable: false }).finally(() =>
      rm(this.stagedPath, { force: true }),
    );
  }

  private async writeRunRecord(): Promise<void> {
    const { general, flame_name, retention } = this.settings;
    const record: RunRecord = {
      version: VERSION,
      release: packageManifest().version,
      pid: process.pid,
      started: new Date(performance.timeOrigin).toISOString(),
      configured: new Date().toISOString(),
      kinds: KIND_NAMES.filter((kind) => flame_name[kind]),
      aggregation_period: general.aggregation_period,
      flame_dir: general.flame_dir,
      svg_dir: general.svg_dir,
      max_mb: retention.max_mb,
    };
    await writeAtomically(join(this.logDir, RUN_FILE), `${JSON.stringify(record)}\n`, { durable: false });
  }

  private pathFor(timeMs: number): string {
    return join(this.logDir, `stats-${localDate(timeMs)}.log`);
  }

  /** Appends the line that a kill has left staged, with the kinds that the store has. */
  private async recover(): Promise<void> {
    const textAt = (path: string) => readStoredAsync(path).then(String, () => '');
    const staged = v.safeParse(STAGED_LINE, await textAt(this.stagedPath));
    if (!staged.success) return;
    const { time, kinds } = staged.output;
    const timeMs = Date.parse(time);
    for (const kind of KIND_NAMES)
      if (kinds[kind] && !(await isCommitted(this.settings.general.flame_dir, kind, timeMs))) delete kinds[kind];
    const path = this.pathFor(timeMs);
    if (Object.keys(kinds).length > 0 && !(await textAt(path)).includes(`"time":"${time}"`))
      await appendWhole(path, `${JSON.stringify({ version: VERSION, ...staged.output })}\n`, { durable: false });
  }
}
