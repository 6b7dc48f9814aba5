import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { isSafeToSpawn, whenSafeToSpawn } from '../base/spawn-gate.js';
import { Unreadable } from '../profile/unnamed-causes.js';
import type { Handle } from '../targets/handles.js';
import { type Candidate, chooseReader, sortOf, specialtyOf, type Work } from './reader-choice.js';
import { LINGER_MS, ReaderLifetime } from './reader-lifetime.js';
import { ReaderProcess } from './reader-process.js';
import type { AnswerOf, ArgumentOf, Reply, Request, RequestName } from './requests.js';

/** Readers that are getting on with their work. No user has more than two, so one is always left for the others. */
const MAX_WORKING = 3;
const MAX_WORKING_FOR_USER = 2;
/** Readers that wait for a target, or were abandoned and cannot die. Each holds about 12 MB. */
const MAX_STUCK = 16;
const MAX_STUCK_FOR_USER = 4;
const CHECK_EVERY_MS = 150;
/** Without progress for this long, a request is no longer waited for, and after the longer time it is given up. */
const STALL_MS = 1000;
const HUNG_MS = 10_000;
/** Waiting for a CPU does not count: it says nothing of the target, and another try would wait as long. */
const MAX_REQUEST_MS = 120_000;
const MAX_TRIES = 3;

export interface Asker extends Pick<Work, 'pace'> {
  /** Whose target is being read. */
  uid: number;
  /** The mount or the process that is read. While one request waits for it, no other is sent there. */
  source: string;
  handles?: Handle[];
  /** The answer may never come, so nothing should wait for it. */
  onStall?(): void;
}

interface Job extends Request, Asker {
  tries: number;
  spentMs: number;
  resolve(answer: unknown): void;
  reject(error: Unreadable): void;
}

interface Reader extends Candidate {
  process: ReaderProcess;
  job?: Job;
  state: 'ready' | 'stalled' | 'abandoned';
  lifetime: ReaderLifetime;
  /** When it last began or ended a job, and when it last made progress. */
  sinceMs: number;
  activeAtMs: number;
}

/**
 * Why a request may take long. A library is read in the turn of whoever ran it first, and others wait for it too. So a
 * user has one of each kind under way at most, and quick requests go before a second.
 */
const slownessOf = ({ pace, name }: Job): string | undefined =>
  pace === 'long' ? 'large file' : name === 'debugFile' ? 'file of any size' : undefined;

/** Hands requests to reader processes, which it starts when they are needed and ends when they are idle. */
export class Readers {
  private readonly readers = new Set<Reader>();
  private queue: Job[] = [];
  private timer?: NodeJS.Timeout;
  private atGateSinceMs?: number;
  private isClosed = false;
  private endedCpuMs = 0;
  private lastUid = -1;
  private checkedAtMs = 0;
  private retiredAtMs = -Infinity;
  /** A reader was started soon after another had ended for want of work, and there has been one ever since. */
  private isWorthLingering = false;

  /** Gives the CPU time of all readers so far, and the memory of those there are now. */
  get cost(): { cpuMs: number; residentBytes: number } {
    const sum = (key: 'cpuMs' | 'residentBytes') =>
      [...this.readers].reduce((total, { lifetime }) => total + lifetime[key], 0);
    return { cpuMs: this.endedCpuMs + sum('cpuMs'), residentBytes: sum('residentBytes') };
  }

  /** Rejects with `Unreadable`. */
  ask<Name extends RequestName>(name: Name, argument: ArgumentOf<Name>, asker: Asker): Promise<AnswerOf<Name>> {
    return new Promise((resolve, reject) => {
      const job: Job = { ...asker, name, argument, tries: 0, spentMs: 0, resolve: resolve as Job['resolve'], reject };
      const firstCalm = job.pace === 'urgent' ? this.queue.findIndex(({ pace }) => pace !== 'urgent') : -1;
      this.queue.splice(firstCalm < 0 ? this.queue.length : firstCalm, 0, job);
      this.dispatch();
    });
  }

  close(): void {
    this.isClosed = true;
    for (const reader of this.readers) this.abandon(reader);
    this.dispatch();
  }

  private dispatch(): void {
    const stuck = [...this.readers].filter(({ state, job }) => state !== 'ready' && job);
    if (stuck.length > 0 || this.isClosed) this.queue = this.queue.filter((job) => this.survives(job, stuck));
    const waiting = new Set<string>();
    for (let job = this.nextJob(waiting); job; job = this.nextJob(waiting)) {
      const reader = this.freeReader(job);
      if (!reader) waiting.add(sortOf(job));
      else this.run(reader, job);
    }
    this.watch();
  }

  private survives(job: Job, stuck: Reader[]): boolean {
    const atSource = stuck.filter((reader) => reader.job?.source === job.source);
    const isOverShare =
      job.uid !== 0 && stuck.filter((reader) => reader.job?.uid === job.uid).length >= MAX_STUCK_FOR_USER;
    if (
      this.isClosed ||
      isOverShare ||
      stuck.length >= MAX_STUCK ||
      atSource.some(({ state }) => state === 'abandoned')
    ) {
      job.reject(new Unreadable(this.isClosed ? 'not_read_yet' : 'slow_target'));
      return false;
    }
    if (atSource.length > 0) job.onStall?.();
    return true;
  }

  /** The first that may run, of the users with the least under way. Those of the `waiting` sorts have no reader now. */
  private nextJob(waiting: Set<string>): Job | undefined {
    const busy = [...this.readers].flatMap(({ job, state }) => (job ? { job, state } : []));
    let best: { job: Job; load: number } | undefined;
    for (const job of this.queue) {
      if (waiting.has(sortOf(job))) continue;
      if (busy.some((other) => other.state !== 'ready' && other.job.source === job.source)) continue;
      const own = busy.flatMap((other) => (other.state === 'ready' && other.job.uid === job.uid ? other.job : []));
      const slowness = slownessOf(job);
      if (own.length >= MAX_WORKING_FOR_USER || (slowness && own.some((other) => slownessOf(other) === slowness)))
        continue;
      const givesWay = slowness !== undefined && own.some(slownessOf);
      // Stacks are cut until a table is built, whereas symbols are not needed until the drain.
      const lateness = job.pace === 'long' && job.name === 'symbols' ? 1 / 4 : 0;
      const delay = Number(givesWay) / 2 + lateness;
      const load = own.length + Number(job.uid === this.lastUid && job.pace !== 'urgent') + delay;
      if (!best || load < best.load) best = { job, load };
      if (load === 0) break;
    }
    return best?.job;
  }

  /** Gives nothing if the job is to wait. */
  private freeReader(job: Job): Reader | undefined {
    const working = [...this.readers].filter(({ state }) => state === 'ready');
    const choice = chooseReader(working, job, working.length < MAX_WORKING);
    if (choice !== 'start') return choice === 'wait' ? undefined : choice;
    if (isSafeToSpawn()) return this.start();
    if (this.atGateSinceMs === undefined) {
      this.atGateSinceMs = performance.now();
      whenSafeToSpawn(() => {
        this.atGateSinceMs = undefined;
        this.dispatch();
      });
    }
    return undefined;
  }

  private start(): Reader | undefined {
    try {
      const process = new ReaderProcess({
        onStart: () => {
          Object.assign(reader, { hasStarted: true, sinceMs: performance.now() });
          if (reader.job) reader.job.spentMs = 0;
        },
        onReply: (reply) => this.answered(reader, reply),
        onExit: (how) => this.exited(reader, how),
      });
      const nowMs = performance.now();
      this.isWorthLingering = nowMs - this.retiredAtMs < LINGER_MS || (this.isWorthLingering && this.readers.size > 0);
      const reader: Reader = {
        process,
        lifetime: new ReaderLifetime(nowMs),
        state: 'ready',
        sinceMs: 0,
        activeAtMs: 0,
      };
      this.readers.add(reader);
      return reader;
    } catch (error) {
      log.error(`cannot start a reader, so new code has no names: ${messageOf(error)}`, 'reader');
      if (this.readers.size === 0) for (const job of this.queue.splice(0)) job.reject(new Unreadable('reader_failed'));
      return undefined;
    }
  }

  private run(reader: Reader, job: Job): void {
    this.queue.splice(this.queue.indexOf(job), 1);
    const fds = (job.handles ?? []).map(({ fd }) => fd);
    if (fds.includes(-1)) {
      job.reject(new Unreadable('process_gone'));
      return;
    }
    this.lastUid = job.uid;
    reader.specialty ??= specialtyOf(job);
    Object.assign(reader, { job, sinceMs: performance.now(), activeAtMs: performance.now() });
    reader.process.send({ name: job.name, argument: job.argument }, fds);
  }

  private answered(reader: Reader, reply: Reply): void {
    const { job } = reader;
    const [tookMs, cpuMs] = [performance.now() - reader.sinceMs, reply.cpuMs - reader.lifetime.cpuMs].map(Math.round);
    const megabytes = reply.privateBytes >> 20;
    log.debug(`${job?.name} in ${job?.source} took ${tookMs} ms, and ${cpuMs} of CPU, in a reader of ${megabytes} MB`);
    reader.lifetime.answered(performance.now(), reply);
    if (!reader.lifetime.needsOpener) reader.process.stopOpener();
    Object.assign(reader, { job: undefined, state: 'ready', sinceMs: performance.now() });
    if ('reason' in reply) job?.reject(new Unreadable(reply.reason, reply.message));
    else job?.resolve(reply.answer);
    this.dispatch();
  }

  private exited(reader: Reader, how: string): void {
    const { job, state } = reader;
    this.readers.delete(reader);
    this.endedCpuMs += reader.lifetime.cpuMs;
    if (job && state !== 'abandoned') {
      if (++job.tries < MAX_TRIES) this.queue.unshift(job);
      else {
        log.warn(`a reader keeps ending with ${how}, so some code has no names`, 'reader');
        job.reject(new Unreadable('reader_failed'));
      }
    }
    this.dispatch();
  }

  private abandon(reader: Reader): void {
    reader.state = 'abandoned';
    reader.job?.reject(new Unreadable(this.isClosed ? 'not_read_yet' : 'slow_target'));
    reader.process.stop();
  }

  /** A reader does not linger beside another that could, nor with an opener, which is a second process. */
  private idleDeadlineOf(reader: Reader): number {
    const couldLinger = (other: Reader) => other !== reader && other.state === 'ready' && !other.lifetime.isLarge;
    const lingers = this.isWorthLingering && !reader.process.hasOpener && ![...this.readers].some(couldLinger);
    return reader.lifetime.idleDeadlineMs(lingers);
  }

  /** The timer is also what keeps this process alive while it waits for an answer. */
  private watch(): void {
    clearTimeout(this.timer);
    const living = [...this.readers].filter(({ state }) => state !== 'abandoned');
    if (this.queue.length > 0 || living.some(({ job }) => job)) {
      // After a long turn of our own, a reply may be waiting unread, and its reader must not pass for a stalled one.
      const checkAfterReplies = () => setImmediate(() => this.check());
      // Most requests are answered before they are worth a look.
      const busySinceMs = living.flatMap(({ job, sinceMs }) => (job ? sinceMs : []));
      const fromMs = Math.max(this.checkedAtMs, this.queue.length > 0 ? 0 : Math.min(...busySinceMs));
      this.timer = setTimeout(checkAfterReplies, Math.max(0, fromMs + CHECK_EVERY_MS - performance.now()));
    } else if (living.length > 0) {
      const dueMs = Math.min(...living.map((reader) => this.idleDeadlineOf(reader)));
      this.timer = setTimeout(() => this.check(), Math.max(0, dueMs + 1 - performance.now())).unref();
    }
  }

  private check(): void {
    const nowMs = performance.now();
    const lastCheckMs = this.checkedAtMs;
    this.checkedAtMs = nowMs;
    for (const reader of this.readers) {
      const { job, state, sinceMs } = reader;
      if (state === 'abandoned') continue;
      if (job) {
        const { cpuMs, isRunnable } = reader.process.activity();
        const elapsedMs = nowMs - Math.max(lastCheckMs, sinceMs);
        job.spentMs += isRunnable ? Math.min(cpuMs, elapsedMs) : elapsedMs;
        if (cpuMs > 0 || isRunnable) reader.activeAtMs = nowMs;
      }
      const quietMs = nowMs - reader.activeAtMs;
      if (job ? quietMs >= HUNG_MS || job.spentMs >= MAX_REQUEST_MS : nowMs >= this.idleDeadlineOf(reader)) {
        if (!job) this.retiredAtMs = nowMs;
        this.abandon(reader);
      } else if (job && quietMs >= STALL_MS) {
        reader.state = 'stalled';
        job.onStall?.();
      }
    }
    if (nowMs - (this.atGateSinceMs ?? nowMs) >= STALL_MS) for (const job of this.queue) job.onStall?.();
    this.dispatch();
  }
}
