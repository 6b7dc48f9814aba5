import { type ChildProcess, type StdioOptions, spawn } from 'node:child_process';
import { closeSync } from 'node:fs';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { asHelper } from '../base/own-processes.js';
import { packageFile } from '../base/package-files.js';
import { whenSafeToSpawn } from '../base/spawn-gate.js';
import { onceReadable, openChannel, sendDescriptors } from '../linux/descriptor-channel.js';
import { ENVIRONMENT_TO_DROP_PRIVILEGES } from '../linux/privileges.js';
import { readProc } from '../linux/procfs.js';
import { STARTED } from './channels.js';
import type { Reply, Request } from './requests.js';

const NODE_FLAGS = ['--max-old-space-size=256', '--max-semi-space-size=2', '--v8-pool-size=1'];

/** Each new reader would meet the same missing library, or the same cause to fail. */
const warned = new Set<string>();
const MAX_WARNINGS = 32;

function start(script: string, channels: Extract<StdioOptions, unknown[]>): ChildProcess {
  const { LD_LIBRARY_PATH, STACKPROBE_DEBUG } = process.env;
  const child = spawn(process.execPath, [...NODE_FLAGS, packageFile(`dist/jobs/${script}.js`)], {
    cwd: '/',
    env: { LD_LIBRARY_PATH, STACKPROBE_DEBUG, ...ENVIRONMENT_TO_DROP_PRIVILEGES },
    serialization: 'advanced',
    // One that outlives us must not hold our own standard error open.
    stdio: ['ignore', 'ignore', 'pipe', ...channels],
  });
  child.unref();
  child.channel?.unref();
  if (child.stderr) {
    (child.stderr as Socket).unref();
    createInterface(child.stderr).on('line', (line) => {
      const crash = /^\w*Error\b/.test(line) ? `the ${script} process failed: ${line}` : undefined;
      const warning = /^stackprobe: warning: (.*)/.exec(line)?.[1] ?? crash;
      if (warning && warned.size < MAX_WARNINGS && warned.size < warned.add(warning).size) log.warn(warning);
      else log.debug(`${script}: ${line}`);
    });
  }
  return asHelper(child);
}

export interface Activity {
  isRunnable: boolean;
  cpuMs: number;
}

const MS_PER_TICK = 10;

/** Reads the state and the CPU time that proc_pid_stat(5) describes. */
function activityOf(child: ChildProcess | undefined): Activity {
  const fields = (child?.pid && readProc(`${child.pid}/stat`)?.split(') ').at(-1)?.split(' ')) || [];
  return { isRunnable: fields[0] === 'R', cpuMs: MS_PER_TICK * (Number(fields[11] ?? 0) + Number(fields[12] ?? 0)) };
}

interface Listener {
  onStart(): void;
  onReply(reply: Reply): void;
  /** It is gone, and so is any call that it was stuck in. */
  onExit(how: string): void;
}

/** The service's end of one reader, and of the opener that is started when it first needs one. */
export class ReaderProcess {
  private readonly reader: ChildProcess;
  private opener?: ChildProcess;
  private readonly handles: number;
  private readonly openerEnd: number;
  private stopWaitingForOpener?: () => void;
  private alive = 0;
  /** The CPU time of the reader and of its opener that has been accounted for. */
  private readonly countedMs = [0, 0];
  private isStopped = false;

  constructor(private readonly listener: Listener) {
    const fds: number[] = [];
    try {
      fds.push(...openChannel());
      fds.push(...openChannel());
      this.reader = this.watched(start('reader', ['ipc', fds[1], fds[3]]));
    } catch (error) {
      for (const fd of fds) closeSync(fd);
      throw error;
    }
    for (const theirs of [fds[1], fds[3]]) closeSync(theirs);
    [this.handles, , this.openerEnd] = fds;
    this.reader.on('message', (message) => {
      if (this.isStopped) return;
      if (message === STARTED) return listener.onStart();
      this.countedMs[0] = (message as Reply).cpuMs;
      listener.onReply(message as Reply);
    });
    this.waitForOpening();
  }

  get hasOpener(): boolean {
    return this.opener !== undefined;
  }

  /** The CPU time that it has taken since the last call or reply, and whether it wants more now. */
  activity(): Activity {
    const sum = { cpuMs: 0, isRunnable: false };
    for (const [index, { cpuMs, isRunnable }] of [this.reader, this.opener].map(activityOf).entries()) {
      sum.cpuMs += Math.max(0, cpuMs - this.countedMs[index]);
      sum.isRunnable ||= isRunnable;
      this.countedMs[index] = cpuMs;
    }
    return sum;
  }

  /** A failure shows as the reader's exit. */
  send(request: Request, fds: number[]): void {
    try {
      sendDescriptors(this.handles, request.name, fds);
      this.reader.send(request);
    } catch (error) {
      log.debug(`cannot ask a reader: ${messageOf(error)}`);
      this.stop();
    }
  }

  /** It may be called only between two requests. Another opener is started when one is next needed. */
  stopOpener(): void {
    const { opener } = this;
    this.opener = undefined;
    opener?.once('exit', () => this.isStopped || this.waitForOpening()).kill('SIGKILL');
  }

  stop(): void {
    if (this.isStopped) return;
    this.isStopped = true;
    this.stopWaitingForOpener?.();
    for (const child of [this.reader, this.opener]) child?.kill('SIGKILL');
    for (const fd of [this.handles, this.openerEnd]) closeSync(fd);
  }

  private waitForOpening(): void {
    this.stopWaitingForOpener = onceReadable(this.openerEnd, () => whenSafeToSpawn(() => this.startOpener()));
  }

  private startOpener(): void {
    if (this.isStopped) return;
    try {
      this.opener = this.watched(start('opener', ['ignore', 'ignore', this.openerEnd]));
    } catch {
      this.stop();
    }
  }

  private watched(child: ChildProcess): ChildProcess {
    this.alive++;
    const onExit = (how: string) => {
      if (child === this.reader || child === this.opener) this.stop();
      if (--this.alive === 0) this.listener.onExit(how);
    };
    child.on('exit', (status, signal) => onExit(signal ?? `status ${status}`));
    return child.on('error', (error) => (child.pid === undefined ? onExit(error.message) : this.stop()));
  }
}
