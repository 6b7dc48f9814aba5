import type { UploaderName } from '../../config/schema.js';
import type { CapturedProfile } from '../../profile/profile.js';

/** A request as it will be sent, however many times. It holds no secret. */
export interface Upload {
  query: string;
  body: Buffer;
}

export type Outcome =
  | { verdict: 'accepted' }
  /** The server will never take this upload. */
  | { verdict: 'refused'; problem: string }
  /** `failed` may be about this upload alone; `blocked` is about the way to the server, whatever is sent. */
  | { verdict: 'failed' | 'blocked'; problem: string; retryAfterMs?: number };

/** What is particular to one sort of server. The spool, the retries and the pacing are the same for all. */
export interface Protocol {
  /** Its group in the settings, which also names its writer and its spool. */
  readonly name: UploaderName;
  /** The server's URL, without credentials. */
  readonly address: string;
  /** Whether bodies are compressed already. */
  readonly isCompressed: boolean;

  /** Each body may overwrite the one before. */
  uploadsOf(profile: CapturedProfile): AsyncIterable<Upload>;
  /** Uploads of one series are sent in order. */
  seriesOf(upload: Upload): string;
  /** Never rejects. */
  send(upload: Upload, signal: AbortSignal): Promise<Outcome>;
  close(): void;
}
