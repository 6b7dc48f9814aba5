import { UPLOADERS } from '../config/schema.js';
import type { Settings } from '../config/settings.js';
import { DiskWriter } from './disk/disk-writer.js';
import { UploadTimes } from './pyroscope/upload-times.js';
import { StatisticsLog } from './statistics-log.js';
import { UploadHistory } from './upload/delivery.js';
import type { Protocol } from './upload/protocol.js';
import type { Writer } from './writer.js';

/** The names under which failures are counted: each writer's, and that of the disk writer's scheduled work. */
export const WRITER_NAMES = ['disk', ...UPLOADERS, 'statistics', 'maintenance'];

/** Makes the writers for each version of the settings, and holds what must outlive them. */
export class WriterFactory {
  readonly uploadHistories = { pyroscope: new UploadHistory(), otlp: new UploadHistory() };
  private readonly uploadTimes = new UploadTimes();

  /** `onFailure` is for the failures that a writer gets over by itself. */
  constructor(private readonly onFailure: (name: string) => void) {}

  /** Throws if the settings cannot be used. Touches neither the disk nor a server. */
  async writersFor(settings: Settings): Promise<Writer[]> {
    const protocols: Protocol[] = [];
    if (settings.pyroscope.url ?? settings.general.pyroscope_server)
      protocols.push(new (await import('./pyroscope/pyroscope.js')).Pyroscope(settings, this.uploadTimes));
    if (settings.otlp.url) protocols.push(new (await import('./otlp/otlp.js')).Otlp(settings));
    const writers: Writer[] = [new DiskWriter(settings, this.onFailure), new StatisticsLog(settings)];
    for (const protocol of protocols) {
      const { UploadWriter } = await import('./upload/upload-writer.js');
      writers.push(new UploadWriter(protocol, settings, this.uploadHistories[protocol.name]));
    }
    return writers;
  }
}
