import type { UploaderName } from '../../config/schema.js';
import type { Aggregation } from '../../profile/aggregation.js';

/** A request as it will be sent, however many times. It holds no secret. */
export interface Upload {
  query: string;
  body: Buffer;
}

/** Whom uploads are for. Many servers take the user of basic authentication as the tenant. */
export interface Recipient {
  address: string;
  tenant?: string;
  user?: string;
}

/**
 * Whether an upload that was made for one recipient may go to another. The address may have been corrected, or a
 * tenant or a user added that the same server was asking for. Any other change is another tenant.
 */
export function isSameTenant(then: Recipient, now: Recipient): boolean {
  const isSame = (key: 'tenant' | 'user') => then[key] === now[key] || (!then[key] && then.address === now.address);
  return isSame('tenant') && isSame('user');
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
  readonly recipient: Recipient;
  /** Whether bodies are compressed already. */
  readonly isCompressed: boolean;

  /** Each body may overwrite the one before. */
  uploadsOf(aggregation: Aggregation): AsyncIterable<Upload>;
  /** Uploads of one series are sent in order. */
  seriesOf(upload: Upload): string;
  /** This never rejects. */
  send(upload: Upload, signal: AbortSignal): Promise<Outcome>;
  close(): void;
}
