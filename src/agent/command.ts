import { type ChildProcess, spawn } from 'node:child_process';
import { constants } from 'node:os';
import { Failure } from '../base/errors.js';

const SIGNAL_STATUS_BASE = 128;

/** The command that `record` runs. */
export class Command {
  /** Resolves with the exit status, as a shell would report it. */
  readonly status: Promise<number>;
  private readonly child: ChildProcess;

  /** `keepsStdoutClear` sends the command's output to standard error, when standard output is for the profile. */
  constructor(words: string[], keepsStdoutClear: boolean) {
    this.child = spawn(words[0], words.slice(1), { stdio: [0, keepsStdoutClear ? 2 : 1, 2] });
    this.status = new Promise((resolve, reject) => {
      this.child.on('error', (error) => reject(new Failure(`cannot run ${words[0]}: ${error.message}`)));
      this.child.on('exit', (code, signal) =>
        resolve(code ?? SIGNAL_STATUS_BASE + constants.signals[signal ?? 'SIGKILL']),
      );
    });
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  signal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }
}
