import { type ChildProcess, fork } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { setPriority } from 'node:os';
import { Failure, messageOf } from './errors.js';
import { asHelper } from './own-processes.js';
import { packageFile } from './package-files.js';
import { whenSafeToSpawn } from './spawn-gate.js';
import { tuneForQueries } from './v8-flags.js';

type Reply<Answer> = { answer: Answer } | { failure: string };

export interface SideProcessOptions {
  timeoutMs: number;
  /** The process's priority, as nice(1) takes it. */
  niceness: number;
  nodeFlags?: string[];
}

/**
 * Runs long or blocking reads in a process of their own, one request at a time. Unlike a thread, it gives all its
 * memory back when it ends, and running out of memory ends it alone.
 */
export class SideProcess<Request extends object, Answer> {
  private child?: ChildProcess;
  private settle?: (reply: Reply<Answer>) => void;

  /** `module` is a path in the package, of a module that calls `answerParent`. */
  constructor(
    private readonly module: string,
    private readonly options: SideProcessOptions,
  ) {}

  ask(request: Request): Promise<Answer> {
    const { timeoutMs } = this.options;
    return new Promise((resolve, reject) => {
      const settle = (reply: Reply<Answer>) => {
        clearTimeout(timer);
        this.settle = undefined;
        if ('failure' in reply) reject(new Failure(reply.failure));
        else resolve(reply.answer);
      };
      const timer = setTimeout(() => this.stop(`it took longer than ${timeoutMs / 1000} s`), timeoutMs);
      const send = () => {
        try {
          if (this.settle === settle) (this.child ?? this.start()).send(request);
        } catch (error) {
          this.stop(messageOf(error));
        }
      };
      this.settle = settle;
      if (this.child) send();
      else whenSafeToSpawn(send);
    });
  }

  /** A request under way fails. The next one starts a new process. One that waits for a disk is not waited for. */
  stop(failure = 'it was stopped'): void {
    this.settle?.({ failure });
    this.child?.kill('SIGKILL');
    this.child?.unref();
    this.child?.channel?.unref();
    this.child = undefined;
  }

  private start(): ChildProcess {
    const child = fork(packageFile(this.module), [String(this.options.niceness)], {
      execArgv: ['--max-old-space-size=512', '--max-semi-space-size=4', ...(this.options.nodeFlags ?? [])],
      // Node would spend longer on reading those certificates than on starting, and this process makes no request.
      env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined },
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    this.child = asHelper(child);
    const fail = (failure: string) => this.child === child && this.stop(failure);
    return child
      .on('message', (reply) => this.child === child && this.settle?.(reply as Reply<Answer>))
      .on('exit', (status, signal) => fail(`its process ended with ${signal ?? `status ${status}`}`))
      .on('error', (error) => fail(error.message));
  }
}

/** Has this process make way for the service, when CPU or memory is short. */
export function giveWay(niceness: number): void {
  try {
    if (niceness > 0) setPriority(niceness);
    writeFileSync('/proc/self/oom_score_adj', '1000');
  } catch {
    // It is a courtesy that not every system allows.
  }
}

/** A signal to the whole group is meant for the parent, which may still want its answer. */
export function ignoreGroupSignals(): void {
  for (const signal of ['SIGINT', 'SIGHUP', 'SIGTERM']) process.on(signal, () => {});
}

/** Answers the requests of a `SideProcess`. The process ends with its parent. */
export function answerParent<Request, Answer>(answer: (request: Request) => Promise<Answer>): void {
  giveWay(Number(process.argv[2]));
  ignoreGroupSignals();
  tuneForQueries();
  process.on('disconnect', () => process.exit());
  process.on('message', (request) => {
    answer(request as Request).then(
      (result) => process.send?.({ answer: result }),
      (error: unknown) => process.send?.({ failure: messageOf(error) }),
    );
  });
}
