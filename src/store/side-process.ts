import { type ChildProcess, fork } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { setPriority } from 'node:os';
import { Failure, messageOf } from '../base/errors.js';
import { packageFile } from '../base/package-files.js';

type Reply<Answer> = { answer: Answer } | { failure: string };

export interface SideProcessOptions {
  timeoutMs: number;
  /** As for nice(1). */
  niceness: number;
}

/**
 * Runs long reads of the store in a process of their own, one request at a time. Unlike a thread, it gives all its
 * memory back when it ends, and running out of memory ends it alone.
 */
export class SideProcess<Request extends object, Answer> {
  private child?: ChildProcess;
  private onStop?: (reason: string) => void;

  /** `module` is a path in the package, of a module that calls `answerParent`. */
  constructor(
    private readonly module: string,
    private readonly options: SideProcessOptions,
  ) {}

  ask(request: Request): Promise<Answer> {
    const child = this.child ?? this.start();
    const { timeoutMs } = this.options;
    return new Promise((resolve, reject) => {
      const settle = (reply: Reply<Answer>) => {
        clearTimeout(timer);
        this.onStop = undefined;
        child.off('message', settle).off('exit', onExit).off('error', onError);
        if ('failure' in reply) reject(new Failure(reply.failure));
        else resolve(reply.answer);
      };
      const onError = (error: unknown) => {
        settle({ failure: messageOf(error) });
        if (this.child === child) this.stop();
      };
      const onExit = (status: number | null, signal: string | null) =>
        onError(`its process ended with ${signal ?? `status ${status}`}`);
      const timer = setTimeout(onError, timeoutMs, `it took longer than ${timeoutMs / 1000} s`);
      this.onStop = (failure) => settle({ failure });
      child.on('message', settle).on('exit', onExit).on('error', onError).send(request);
    });
  }

  /** A request under way fails. The next one starts a new process. One that waits for a disk is not waited for. */
  stop(): void {
    this.onStop?.('it was stopped');
    this.child?.kill('SIGKILL');
    this.child?.unref();
    this.child?.channel?.unref();
    this.child = undefined;
  }

  private start(): ChildProcess {
    const child = fork(packageFile(this.module), [String(this.options.niceness)], {
      execArgv: ['--max-old-space-size=512', '--max-semi-space-size=4'],
      // Node would spend longer on reading those certificates than on starting, and this process makes no request.
      env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined },
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    const forget = () => {
      if (this.child === child) this.child = undefined;
    };
    this.child = child.on('exit', forget).on('error', forget);
    return child;
  }
}

/** The other end. The process ends with its parent. */
export function answerParent<Request, Answer>(answer: (request: Request) => Promise<Answer>): void {
  try {
    setPriority(Number(process.argv[2]));
    writeFileSync('/proc/self/oom_score_adj', '1000');
  } catch {
    // Giving way to the service is a courtesy that not every system allows.
  }
  // A signal to the whole group is meant for the parent, which may still want its answer.
  for (const signal of ['SIGINT', 'SIGHUP']) process.on(signal, () => {});
  process.on('disconnect', () => process.exit());
  process.on('message', (request) => {
    answer(request as Request).then(
      (result) => process.send?.({ answer: result }),
      (error: unknown) => process.send?.({ failure: messageOf(error) }),
    );
  });
}
