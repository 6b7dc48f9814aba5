import type { KindName } from '../../profile/kinds.js';
import { UploadTimes } from './upload-times.js';

/** What has been uploaded since the service started. It outlives the writer, which a reload replaces. */
export class UploadHistory {
  accepted = 0;
  failedAttempts = 0;
  readonly dropped = { refused: 0, spool_full: 0, unreadable: 0 };
  lastSuccessMs = 0;
  private readonly times: Partial<Record<KindName, UploadTimes>> = {};

  timesOf(kind: KindName): UploadTimes {
    this.times[kind] ??= new UploadTimes();
    return this.times[kind];
  }
}
