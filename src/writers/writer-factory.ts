import type { Settings } from '../config/settings.js';
import { DiskWriter } from './disk/disk-writer.js';
import { UploadTimes } from './pyroscope/upload-times.js';
import { StatisticsLog } from './statistics-log.js';
import { UploadHistory } from './upload/upload-history.js';
import type { Writer } from './writer.js';

/** The names under which failures are counted: each writer's, and that of the disk writer's scheduled work. */
export const WRITER_NAMES = ['disk', 'pyroscope', 'statistics', 'maintenance'];

/** Makes the writers for each version of the settings, and holds what must outlive them. */
export class WriterFactory {
  readonly uploadHistory = new UploadHistory();
  private readonly uploadTimes = new UploadTimes();

  /** `onFailure` is for the failures that a writer gets over by itself. */
  constructor(private readonly onFailure: (name: string) => void) {}

  /** Throws if the settings cannot be used. Touches neither the disk nor a server. */
  async writersFor(settings: Settings): Promise<Writer[]> {
    const writers: Writer[] = [new DiskWriter(settings, this.onFailure), new StatisticsLog(settings.general.log_dir)];
    if (settings.pyroscope.url ?? settings.general.pyroscope_server) {
      const { UploadWriter } = await import('./upload/upload-writer.js');
      const { Pyroscope } = await import('./pyroscope/pyroscope.js');
      writers.push(new UploadWriter(new Pyroscope(settings, this.uploadTimes), settings, this.uploadHistory));
    }
    return writers;
  }
}
