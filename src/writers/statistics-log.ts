import { access } from 'node:fs/promises';
import { join } from 'node:path';
import { packageManifest } from '../base/package-files.js';
import type { Settings } from '../config/settings.js';
import type { Aggregation } from '../profile/aggregation.js';
import { KIND_NAMES, type KindName } from '../profile/kinds.js';
import { localDate } from '../profile/local-time.js';
import { appendWhole, makeFolder, writeAtomically } from '../store/atomic-file.js';
import type { Writer } from './writer.js';

const VERSION = 1;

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

  constructor(private readonly settings: Settings) {
    this.logDir = settings.general.log_dir;
    this.folders = [this.logDir];
  }

  async open(): Promise<void> {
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

  async write(aggregations: Aggregation[], statistics: object): Promise<void> {
    const timeMs = aggregations.at(0)?.span.untilMs ?? Date.now();
    const line = JSON.stringify({ version: VERSION, time: new Date(timeMs).toISOString(), ...statistics });
    await access(join(this.logDir, RUN_FILE)).catch(() => makeFolder(this.logDir).then(() => this.open()));
    const path = join(this.logDir, `stats-${localDate(timeMs)}.log`);
    await appendWhole(path, `${line}\n`, { durable: false });
  }
}
