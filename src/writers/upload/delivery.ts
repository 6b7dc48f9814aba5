import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { ReusedBuffer } from '../../base/reused-buffer.js';
import { isSameTenant, type Outcome, type Protocol, type Upload } from './protocol.js';
import { BATCH_SIZE, type Spool, type SpoolEntry } from './spool.js';
import { HungDiskError } from './spool-folder.js';

/** What has been uploaded since the service started. It outlives the writer, which a reload replaces. */
export class UploadHistory {
  accepted = 0;
  failedAttempts = 0;
  readonly dropped = { refused: 0, spool_full: 0, unreadable: 0 };
  lastSuccessMs = 0;
  /** The spool that is in use, while uploads are on. */
  spool?: { readonly length: number; readonly bytes: number };
}

export interface DeliveryTiming {
  requestTimeoutMs: number;
  firstBackoffMs: number;
  maxBackoffMs: number;
}

export const DEFAULT_TIMING: DeliveryTiming = { requestTimeoutMs: 10_000, firstBackoffMs: 500, maxBackoffMs: 30_000 };
const MAX_RETRY_AFTER_MS = 10 * 60_000;
/** After this many failures in a row, an upload lets the others go first. */
const TRIES_IN_A_ROW = 3;
/** Pyroscope's default age limit. An upload that keeps failing while others get through is dropped at this age. */
const GIVE_UP_AGE_MS = 60 * 60_000;
const ANNOUNCE_EVERY_MS = 10 * 60_000;
/** Errors that say nothing about the spooled file itself. */
const PASSING_ERRORS = ['EMFILE', 'ENFILE', 'ENOMEM'];

async function wait(ms: number, { signal }: AbortController): Promise<void> {
  // The only rejection is the abort, which is meant to end the wait.
  await sleep(ms, undefined, { signal }).catch(() => {});
}

/** An attempt that must be made again, after at least this long. */
interface Setback {
  retryAfterMs: number;
}

/** Sends what is in the spool, until the server has taken or refused each. A failing server gets one at a time. */
export class Delivery {
  private running?: Promise<void>;
  private failuresInARow = 0;
  private readonly failures = new WeakMap<SpoolEntry, { count: number; acceptedBefore: number }>();
  private readonly bodies = new ReusedBuffer();
  private hasFailed = false;
  private announcedAtMs = -Infinity;
  private readonly stopWaiting = new AbortController();
  private delay?: AbortController;
  private readonly requests = new Set<AbortController>();
  private stopped = false;

  constructor(
    private readonly spool: Spool,
    private readonly protocol: Protocol,
    private readonly history: UploadHistory,
    private readonly timing: DeliveryTiming,
  ) {}

  get isFailing(): boolean {
    return this.failuresInARow > 0;
  }

  /** Starts sending after the delay, unless it is at work already. */
  start(delayMs: number): void {
    this.running ??= this.drain(delayMs);
  }

  /** Sends without the delay, and waits until the spool is empty, for at most this long. */
  async catchUp(timeoutMs: number): Promise<void> {
    this.start(0);
    this.delay?.abort();
    const timeout = new AbortController();
    await Promise.race([this.running, wait(timeoutMs, timeout)]);
    timeout.abort();
  }

  /** Sends what it can without waiting or retrying, for at most this long. The rest stays in the spool. */
  async finish(graceMs: number): Promise<void> {
    const deadline = setTimeout(() => {
      this.stopped = true;
      for (const request of this.requests) request.abort();
    }, graceMs);
    this.stopWaiting.abort();
    this.start(0);
    this.delay?.abort();
    await this.running;
    clearTimeout(deadline);
    this.stopped = true;
  }

  private async drain(delayMs: number): Promise<void> {
    this.delay = new AbortController();
    await wait(delayMs, this.delay);
    while (this.spool.length > 0 && !this.stopped) {
      this.spool.sending = this.spool.next(this.isFailing ? 1 : BATCH_SIZE);
      if (this.spool.sending.length === 0) break;
      const setbacks = await this.sendAll(this.spool.sending);
      this.spool.sending = [];
      if (setbacks.length === 0) continue;
      if (this.stopWaiting.signal.aborted) break;
      await wait(this.backOff(setbacks), this.stopWaiting);
    }
    this.running = undefined;
  }

  /** Different series go side by side. Within one, each upload waits for the one before, so they arrive in order. */
  private async sendAll(entries: SpoolEntry[]): Promise<Setback[]> {
    const into = entries.length === 1 ? this.bodies : undefined;
    const reads = await Promise.allSettled(entries.map((entry) => this.spool.read(entry, into)));
    const lastOfSeries = new Map<string, Promise<Setback | undefined>>();
    const attempts = reads.map((read, index) => {
      if (read.status === 'rejected') return this.unreadable(entries[index], read.reason);
      const { recipient } = read.value;
      if (recipient && !isSameTenant(recipient, this.protocol.recipient)) return this.setAside(entries[index]);
      const series = this.protocol.seriesOf(read.value);
      const before = Promise.resolve(lastOfSeries.get(series));
      const attempt = before.then((setback) => setback ?? this.attempt(entries[index], read.value));
      lastOfSeries.set(series, attempt);
      return attempt;
    });
    return (await Promise.all(attempts)).filter((setback) => setback !== undefined);
  }

  private setAside(entry: SpoolEntry): undefined {
    this.spool.setAside.add(entry);
    log.warn(
      `some uploads in ${this.spool.folder} were made for another tenant or user, so they are not sent. ` +
        'They stay until those settings return, or their room is needed.',
    );
  }

  private async unreadable(entry: SpoolEntry, error: unknown): Promise<Setback | undefined> {
    if (error instanceof HungDiskError) return undefined;
    if (PASSING_ERRORS.includes(codeOf(error) ?? '')) return { retryAfterMs: this.timing.maxBackoffMs };
    return this.drop(entry, 'unreadable', `cannot read ${entry.file} from the spool: ${messageOf(error)}`);
  }

  private async attempt(entry: SpoolEntry, upload: Upload): Promise<Setback | undefined> {
    const outcome = await this.post(upload);
    if (outcome.verdict === 'refused') {
      return this.drop(entry, 'refused', `${this.protocol.recipient.address} refused it: ${outcome.problem}`);
    }
    if (outcome.verdict !== 'accepted') return this.stopped ? { retryAfterMs: 0 } : this.failed(entry, outcome);
    this.history.accepted++;
    this.history.lastSuccessMs = Date.now();
    this.failuresInARow = 0;
    await this.spool.remove(entry);
    if (this.spool.length === this.spool.setAside.size) this.announceRecovery();
    return undefined;
  }

  /** A server that comes and goes is not announced each time. */
  private announceRecovery(): void {
    if (!this.hasFailed || performance.now() - this.announcedAtMs < ANNOUNCE_EVERY_MS) return;
    this.announcedAtMs = performance.now();
    log.info(`uploads to ${this.protocol.recipient.address} have caught up`);
    this.hasFailed = false;
  }

  private async post(upload: Upload): Promise<Outcome> {
    const request = new AbortController();
    this.requests.add(request);
    if (this.stopped) request.abort();
    const timeout = setTimeout(() => request.abort(), this.timing.requestTimeoutMs);
    const outcome = await this.protocol.send(upload, request.signal);
    clearTimeout(timeout);
    this.requests.delete(request);
    return outcome;
  }

  private async drop(entry: SpoolEntry, cause: 'refused' | 'unreadable', why: string): Promise<undefined> {
    this.history.dropped[cause]++;
    log.warn(`dropped an upload; ${why}`, `upload ${cause} ${this.protocol.recipient.address}`);
    await this.spool.remove(entry);
  }

  private async failed(
    entry: SpoolEntry,
    outcome: Outcome & { verdict: 'failed' | 'blocked' },
  ): Promise<Setback | undefined> {
    const { address } = this.protocol.recipient;
    this.history.failedAttempts++;
    if (outcome.verdict === 'failed') {
      const failures = this.failures.get(entry) ?? { count: 0, acceptedBefore: this.history.accepted };
      this.failures.set(entry, failures);
      if (++failures.count >= TRIES_IN_A_ROW) this.spool.moveToEnd(entry);
      const passedOver = failures.count > TRIES_IN_A_ROW && this.history.accepted > failures.acceptedBefore;
      if (passedOver && Date.now() - entry.createdMs > GIVE_UP_AGE_MS) {
        return this.drop(entry, 'refused', `${address} takes others but not this: ${outcome.problem}`);
      }
    }
    // Each status is a topic of its own, so that a 401 is not hidden behind an earlier timeout.
    const topic = `upload ${/^status \d+/.exec(outcome.problem)?.[0] ?? outcome.verdict}`;
    log.warn(`cannot upload to ${address}: ${outcome.problem}. Uploads wait in the spool.`, topic);
    this.hasFailed = true;
    return { retryAfterMs: Math.min(outcome.retryAfterMs ?? 0, MAX_RETRY_AFTER_MS) };
  }

  /** How long to wait. Uploads that failed together count as one failure. */
  private backOff(setbacks: Setback[]): number {
    const { firstBackoffMs, maxBackoffMs } = this.timing;
    const backoffMs = Math.min(firstBackoffMs * 2 ** this.failuresInARow++, maxBackoffMs);
    return Math.max(...setbacks.map(({ retryAfterMs }) => retryAfterMs)) + backoffMs * (0.5 + Math.random() / 2);
  }
}
