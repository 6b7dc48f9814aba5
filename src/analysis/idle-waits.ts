// An idle wait is a thread that waits for work, and not one that waits in the middle of it. Only its stack can tell.
import { grown } from '../base/typed-arrays.js';
import type { CallTree } from '../profile/call-tree.js';
import type { FrameTable } from '../profile/frame-table.js';
import { type FunctionRow, RUNNING, RUNQUEUE } from '../profile/frames.js';
import { RANK, rankOf } from './ownership.js';
import { DECORATION, SLEEPS } from './wait-reasons.js';

const MARKS = {
  /** A wait for a lock, an answer or a CPU, whichever call it is built on. */
  stalled: 1,
  /** A wait that is for new work wherever it is. */
  forWork: 2,
  /** A wait that could be for anything. */
  open: 4,
  sleep: 8,
  /** The frame is the program's own code. */
  own: 16,
  /** The frame has been looked at. */
  known: 32,
  /** An own function's name says that it waits for its next job. The second tells whether that has been looked at. */
  takesWork: 64,
  nameIsJudged: 128,
};

/** These are tested against the name of every frame in a stack, without a C library's prefix. */
const PATTERNS: [number, RegExp][] = [
  [
    MARKS.stalled,
    /^(take_gil|ObjectMonitor::[eE]nter\w*|java\.util\.concurrent\.locks\.[\w$]+\.lock\w*|pthread_(mutex|rwlock)_\w*lock)$/,
  ],
  // PostgreSQL waits for everything in epoll.
  [
    MARKS.stalled,
    /^(ProcSleep|LockAcquire\w*|LWLock\w+|ConditionVariable\w*Sleep|SyncRepWaitForLSN|XactLockTableWait|pg_sleep|secure_write)$/,
  ],
  [
    MARKS.stalled,
    /^(HTTPResponse\.\w+|HTTPConnection\.\w+|curl_easy_perform|PQexec\w*|Net::HTTP#\w+|sun\.net\.www\..*|jdk\.internal\.net\.http\.HttpClientImpl\.send)$/,
  ],
  [
    MARKS.forWork,
    /^(ep_poll|do_epoll_p?wait|epoll_p?wait2?|inet_csk_accept|unix_accept|accept4?|do_wait|wait(4|pid|id)|sigsuspend|do_sigtimedwait|sig(timed)?wait|\w*sys_pause|pause|n_tty_read|inotify_read|io_cqring_wait|smpboot_thread_fn|worker_thread|pthread_(clock)?join\w*|PosixSemaphore::wait)(\.\w+)*$/,
  ],
  [
    MARKS.forWork,
    /^runtime\.(notet?sleep\w*|netpoll|usleep|stopm|sysmon)(\.abi0)?$|^(pq_getbyte|gomp_(team_)?barrier_wait\w*|rayon_core::sleep::.*|tokio::.*::park\w*)$/,
  ],
  [
    MARKS.forWork,
    /^java\.(util\.(concurrent\.(ThreadPoolExecutor\.getTask|ForkJoinPool\.awaitWork|[\w$]+Queue\.(take|poll))|TimerThread\.mainLoop)|lang\.(Thread\.join|ref\.Reference(Queue\.remove|\.waitForReferencePendingList)))$/,
  ],
  [
    MARKS.forWork,
    /^((Thread::|Simple)?Queue[.#](get|pop)|_queue_SimpleQueue_get\w*|Thread[.#]join|System\.Threading\.LowLevelLifoSemaphore\.Wait\w*)$/,
  ],
  [
    MARKS.open,
    /^(do_(sys_)?poll|do_select|core_sys_select|p?poll|p?select|pthread_cond_(timed|clock)?wait\w*|sem_(timed|clock)?wait|new_sem_wait\w*|PyThread_acquire_lock_timed|_PySemaphore_Wait|std::sync::mp[sm]c::.*|std::sync::.*Condvar::wait\w*)(\.\w+)*$/,
  ],
  [MARKS.open, /^((unix_stream_read_generic|tcp_recvmsg|(anon_)?pipe_read)(\.\w+)*)$/],
  [MARKS.sleep, SLEEPS],
  // These are the reasons of goroutines, and the calls in which one waits for new work.
  [MARKS.stalled, /^\[(sync\.(RW)?Mutex\.\w+|chan send.*|GC assist wait)\]$/],
  [
    MARKS.forWork,
    /^(internal\/poll\.\(\*FD\)\.Accept|runtime\.(bgsweep|bgscavenge|gcBgMarkWorker|forcegchelper|runfinq|runFinalizers|runCleanups|updateMaxProcsGoroutine))$/,
  ],
  [MARKS.open, /^(\[(chan receive|select|IO wait|semacquire|sync\.(Cond|WaitGroup)\.Wait).*\])$/],
  [MARKS.sleep, /^time\.Sleep$/],
  // These are the same for asyncio.
  [MARKS.stalled, /^(Lock|Semaphore)\.acquire$/],
  [MARKS.forWork, /^Server\.(serve_forever|wait_closed)$/],
  [MARKS.open, /^\[await \w+\]$/],
];
/** These are the names that people give to the function in which a thread waits for its next job, with its words set apart. */
const TAKES_WORK =
  /(?<!net|frame)work|pool|queue|loop|listen|dispatch|(?<![a-z])((pop|take|idle|park)(?![a-z])|next_?(job|task|event|message|request)|(serve|main|run|poll|events?)$)/i;

const takesWork = (name: string): boolean =>
  TAKES_WORK.test(name.replace(/^.*(::|[.#])(?=\w+$)/, '').replace(/(?<=[a-z])(?=[A-Z])/g, '_'));

const WAIT_MARKS = MARKS.own - 1;

/** Each table's marks, by function. The service's table outlives many aggregations. */
const knownMarks = new WeakMap<FrameTable, Uint8Array>();

function marksOf(row: FunctionRow): number {
  const names = [row.name, row.name.replace(DECORATION, '')];
  const wait =
    row.name === RUNQUEUE || row.name === RUNNING
      ? MARKS.stalled
      : (PATTERNS.find(([, pattern]) => names.some((name) => pattern.test(name)))?.[0] ?? 0);
  return wait | (row.kind !== 'unnamed' && rankOf(row) === RANK.own ? MARKS.own : 0) | MARKS.known;
}

/** Tells whether the off-CPU stack that ends at a node is a thread with nothing to do. */
export function idleWaits(tree: CallTree): (node: number) => boolean {
  const { frames } = tree;
  const marks = grown(knownMarks.get(frames) ?? new Uint8Array(0), frames.size);
  knownMarks.set(frames, marks);
  const seen = new Uint8Array(tree.size);
  const innermostOwn = new Int32Array(tree.size);
  for (let node = 1; node < tree.size; node++) {
    const id = frames.functionOf(tree.nameIdOf(node));
    const parent = tree.parentOf(node);
    marks[id] ||= marksOf(frames.rowOf(id));
    seen[node] = seen[parent] | (marks[id] & WAIT_MARKS);
    innermostOwn[node] = marks[id] & MARKS.own ? id : innermostOwn[parent];
  }
  return (node) => {
    if (seen[node] === 0 || seen[node] & MARKS.stalled) return false;
    if (seen[node] & MARKS.forWork || innermostOwn[node] === 0) return true;
    // A sleep in the program's own code may well hold a lock, and to hide a stall is the worse mistake.
    if (seen[node] & MARKS.sleep) return false;
    const id = innermostOwn[node];
    if (!(marks[id] & MARKS.nameIsJudged))
      marks[id] |= MARKS.nameIsJudged | (takesWork(frames.rowOf(id).name) ? MARKS.takesWork : 0);
    return (marks[id] & MARKS.takesWork) !== 0;
  };
}
