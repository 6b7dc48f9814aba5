// What a wait was for, as far as its stack tells.

import type { CallTree } from '../profile/call-tree.js';
import { type FunctionRow, RUNQUEUE, WAIT } from '../profile/frames.js';
import { fileLabelOf } from './runtime-work.js';

const REASONS = [WAIT.other, RUNQUEUE, WAIT.lock, WAIT.network, WAIT.disk, WAIT.sleep] as const;
export type WaitReason = (typeof REASONS)[number];

/** What a C library puts before a function's name, and what a linker or a compiler puts after it. */
export const DECORATION = /^_*(GI_+)?(libc_)?(?=[a-z])|@.*$|\.(isra|constprop|part|cold|abi0)\b.*$/g;

export const SLEEPS =
  /^(do_nanosleep|hrtimer_nanosleep|(clock_)?nanosleep|java\.lang\.Thread\.sleep\w*|time_sleep|rb_f_sleep)$/;

/** A call such as `poll` or a wait on a futex could be for anything, so it keeps the reason that its callers give. */
const PATTERNS: [WaitReason, RegExp][] = [
  [WAIT.sleep, SLEEPS],
  [WAIT.sleep, /^(JVM_Sleep\w*|pg_sleep|zif_u?sleep|System\.Threading\.Thread\.Sleep\w*)$/],
  [
    WAIT.disk,
    /^(io_schedule\w*|(folio_)?wait_(on_page_)?bit\w*|jbd2_log_wait_commit|vfs_fsync\w*|balance_dirty_pages\w*)$/,
  ],
  [
    WAIT.lock,
    /^(take_gil|ObjectMonitor::[eE]nter\w*|java\.util\.concurrent\.locks\.[\w$]+\.lock\w*|pthread_(mutex|rwlock)_\w*lock|lll_lock_wait\w*|std::sys::.*::(Mutex::lock|RwLock::(read|write))_contended|System\.Threading\.Monitor\.\w*Enter\w*|(Thread::)?Mutex#(lock|synchronize)_c|rb_mutex_lock|do_mutex_lock)$/,
  ],
  [WAIT.lock, /^(mutex_lock\w*|rwsem_down_\w+|locks_lock_inode_wait|fcntl_setlk|ProcSleep|LWLockAcquire\w*)$/],
  [
    WAIT.network,
    /^(tcp_(recv|send)msg\w*|udp_recvmsg|sk_(stream_)?wait_\w+|inet_(csk_accept|wait_for_connect|stream_connect)|unix_(stream_(read_generic|sendmsg)|dgram_recvmsg|accept))$/,
  ],
  [
    WAIT.network,
    /^(PQ(exec\w*|getResult)|pqSocketCheck|curl_easy_perform|sock_call_ex|mysql_(real_)?query|HTTP(Response|Connection)\.\w+|SocketIO\.readinto|SSLSocket\.\w+|sun\.nio\.ch\.NioSocketImpl\.\w+|java\.net\.Socket\w*Stream\.\w+|jdk\.internal\.net\.http\.HttpClientImpl\.send)$/,
  ],
];

/** Python builds its events and queues on its locks, so a lock counts only outside those. */
const PYTHON_LOCK = /^(lock_PyThread_acquire_lock|rlock_acquire|acquire_timed|_PyMutex_LockTimed)$/;
const PYTHON_CONDITION = /^(Condition\.wait|Thread\.(join|_wait_for_tstate_lock)|_queue_SimpleQueue_get\w*)$/;
const [UNMARKED, IS_PYTHON_LOCK, IS_CONDITION, IS_TIMED_WAIT, IS_UNTIMED_WAIT, IS_CPYTHON, IS_RUBY_NETWORK] =
  Array.from({ length: 7 }, (_, index) => REASONS.length + index);

function markOf(row: FunctionRow): number {
  const text = row.name;
  const name = text.replace(DECORATION, '');
  if (name === RUNQUEUE) return REASONS.indexOf(RUNQUEUE);
  if (PYTHON_LOCK.test(name)) return IS_PYTHON_LOCK;
  if (PYTHON_CONDITION.test(text)) return IS_CONDITION;
  // Ruby's network code is known by its file, since before 3.4 a method's name lacks its class.
  if (row.kind === 'ruby' && /(^|\/)net\/(http|protocol)\.rb$/.test(row.file ?? '')) return IS_RUBY_NETWORK;
  const reason = PATTERNS.find(([, pattern]) => pattern.test(name))?.[0];
  if (reason) return REASONS.indexOf(reason);
  if (/^pthread_cond_(timed|clock)wait/.test(name)) return IS_TIMED_WAIT;
  if (name === 'pthread_cond_wait') return IS_UNTIMED_WAIT;
  return row.kind === 'unnamed' && /^(lib)?python/.test(fileLabelOf(row)) ? IS_CPYTHON : UNMARKED;
}

/** Gives the reason of the wait whose stack ends at a node. The innermost frame that has one decides. */
export function waitReasons(tree: CallTree): (node: number) => WaitReason {
  const { frames } = tree;
  const [marks, reasons] = [new Uint8Array(frames.size), new Uint8Array(tree.size)];
  for (let node = 1; node < tree.size; node++) {
    const [id, above] = [frames.functionOf(tree.nameIdOf(node)), reasons[tree.parentOf(node)]];
    marks[id] ||= markOf(frames.rowOf(id));
    const mark = marks[id];
    // A stripped CPython has no name for `take_gil`, but waits on a condition nowhere else.
    const isForGil =
      mark === IS_TIMED_WAIT && marks[frames.functionOf(tree.nameIdOf(tree.parentOf(node)))] === IS_CPYTHON;
    // Ruby waits for a socket in `ppoll`, and then on a condition for its global lock.
    const isForGvl = above === IS_RUBY_NETWORK && (mark === IS_TIMED_WAIT || mark === IS_UNTIMED_WAIT);
    if (isForGil || isForGvl || (mark === IS_PYTHON_LOCK && above === 0)) reasons[node] = REASONS.indexOf(WAIT.lock);
    else reasons[node] = mark < REASONS.length || mark === IS_CONDITION || mark === IS_RUBY_NETWORK ? mark : above;
  }
  return (node) => REASONS[reasons[node]] ?? (reasons[node] === IS_RUBY_NETWORK ? WAIT.network : WAIT.other);
}
