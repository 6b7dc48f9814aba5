/** What has been uploaded since the service started. It outlives the writer, which a reload replaces. */
export class UploadHistory {
  accepted = 0;
  failedAttempts = 0;
  readonly dropped = { refused: 0, spool_full: 0, unreadable: 0 };
  lastSuccessMs = 0;
  /** The one in use, while uploads are on. */
  spool?: { readonly length: number; readonly bytes: number };
}
