import { type ChildProcess, spawn } from 'node:child_process';
import { constants } from 'node:os';
import type { Writable } from 'node:stream';
import { Failure } from '../base/errors.js';

/** A shell that waits for a line on descriptor 3, then becomes the command. */
const HOLD = ['-c', 'read -r _ <&3; exec "$@" 3<&-', 'stackprobe'];
const SIGNAL_STATUS_BASE = 128;

export interface CommandOptions {
  /** Sends the command's output to standard error, when standard output is for the profile. */
  keepsStdoutClear: boolean;
  /** Called with the command's pid before its first instruction. */
  beforeStart?: (pid: number) => void;
}

/** The command that `record` runs. */
export class Command {
  /** As a shell would report it. */
  readonly status: Promise<number>;
  private readonly child: ChildProcess;

  constructor(words: string[], { keepsStdoutClear, beforeStart }: CommandOptions) {
    const stdio = [0, keepsStdoutClear ? 2 : 1, 2];
    this.child = beforeStart
      ? spawn('/bin/sh', [...HOLD, ...words], { stdio: [...stdio, 'pipe'] })
      : spawn(words[0], words.slice(1), { stdio });
    this.status = new Promise((resolve, reject) => {
      this.child.on('error', (error) => reject(new Failure(`cannot run ${words[0]}: ${error.message}`)));
      this.child.on('exit', (code, signal) =>
        resolve(code ?? SIGNAL_STATUS_BASE + constants.signals[signal ?? 'SIGKILL']),
      );
    });
    if (!beforeStart || this.child.pid === undefined) return;
    beforeStart(this.child.pid);
    (this.child.stdio[3] as Writable).on('error', () => {}).end('\n');
  }

  signal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }
}
