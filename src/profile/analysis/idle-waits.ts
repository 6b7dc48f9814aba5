import type { CallTree } from '../call-tree.js';
import { KERNEL_SUFFIX, RUNQUEUE } from '../frames.js';

/** Waiting for work or for time to pass: event loops, sleeps, condition variables, children, signals, terminals. */
const IDLE_IN_KERNEL =
  /^(ep_poll|do_epoll_p?wait|do_(sys_)?poll|do_select|core_sys_select|do_nanosleep|hrtimer_nanosleep|do_wait|inet_csk_accept|unix_accept|sigsuspend|do_sigtimedwait|\w*sys_pause|n_tty_read|inotify_read|io_cqring_wait|smpboot_thread_fn)(\.|_\[k\]$)/;
const IDLE_IN_USER_SPACE =
  /^(_*(GI_+)?(libc_)?(epoll_p?wait2?|p?poll|p?select|(clock_)?nanosleep|accept4?|wait(4|pid|id)|pause|sig(timed)?wait|pthread_cond_(timed|clock)?wait\w*|pthread_(clock)?join\w*)(@.*)?|PosixSemaphore::wait|runtime\.(notet?sleep\w*|netpoll|usleep)(\.abi0)?)$/;
/** Waits for a lock that are built on the calls above. */
const CONTENDED = /^(take_gil|ObjectMonitor::[eE]nter\w*|java\.util\.concurrent\.locks\.\w+(\$\w+)?\.lock\w*_\[j\])$/;

const IDLE = 1;
const BUSY = 2;

function markOf(name: string): number {
  if (name === RUNQUEUE || CONTENDED.test(name)) return BUSY;
  return (name.endsWith(KERNEL_SUFFIX) ? IDLE_IN_KERNEL : IDLE_IN_USER_SPACE).test(name) ? IDLE : 0;
}

/** Tells whether the off-CPU stack that ends at a node is a thread with nothing to do. */
export function idleWaits(tree: CallTree): (node: number) => boolean {
  const markOfName = Uint8Array.from(tree.names, markOf);
  const marks = new Uint8Array(tree.size);
  for (let node = 1; node < tree.size; node++) {
    marks[node] = marks[tree.parentOf(node)] | markOfName[tree.nameIdOf(node)];
  }
  return (node) => marks[node] === IDLE;
}
