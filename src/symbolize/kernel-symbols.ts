// The kernel names its own code, that of its modules and that of BPF programs, one address at a time. A table of all its
// symbols would take megabytes, and each reading of it a tenth of a second.

import { readProc } from '../linux/procfs.js';
import type { SharedMaps } from '../linux/shared-maps.js';

const DESCRIPTION = /^(\S+)\+0x\w+\/(0x\w+)( \[)?/;
const MADE_AT_RUN_TIME = /^bpf_(prog_[0-9a-f]{16}|trampoline_|dispatcher_)/;
/** On x86-64, a system call with no arguments has one function for all callers, which the kernel may call by any of its names. */
const SHARED_CALL =
  /^__(?:ia32|do)_sys_(?=(v?fork|get(e?[gu]id|p?pid|tid|pgrp)|setsid|sync|pause|sched_yield|munlockall|vhangup|inotify_init|rt_sigreturn|u(ret)?probe|(ni|restart)_syscall)$)/;

/** The kernel searches a module's symbols one by one, so an answer is kept for this long, though modules come and go. */
const LOADED_CODE_MS = 600_000;
const MAX_SYMBOLS_BYTES = 64 << 20;

export interface KernelName {
  name: string;
  /** The kernel's own code never moves, unlike that of modules and BPF programs. */
  isCore: boolean;
}

export interface KernelFunction {
  /** The name that the compiler gave its code, such as `finish_task_switch.isra.0`. */
  name: string;
  /** Both are 0 if the kernel hides its addresses. */
  start: bigint;
  end: bigint;
}

export class KernelSymbols {
  private readonly loaded = new Map<bigint, KernelName>();
  private forgottenAtMs = 0;

  constructor(
    private readonly kernel: Pick<SharedMaps, 'describeAddress'>,
    private readonly nowMs = () => performance.now(),
  ) {}

  nameAt(address: bigint): KernelName | undefined {
    if (this.nowMs() - this.forgottenAtMs >= LOADED_CODE_MS) {
      this.loaded.clear();
      this.forgottenAtMs = this.nowMs();
    }
    const known = this.loaded.get(address);
    if (known) return known;
    const [, name, , module] = DESCRIPTION.exec(this.kernel.describeAddress(address)) ?? [];
    if (!name) return undefined;
    const found = { name: name.replace(SHARED_CALL, '__x64_sys_'), isCore: !module && !MADE_AT_RUN_TIME.test(name) };
    if (!found.isCore) this.loaded.set(address, found);
    return found;
  }

  /** Finds functions of the kernel itself. Each call reads the whole list of its symbols. */
  functionsNamed(names: string[]): (KernelFunction | undefined)[] {
    const symbols = readProc('kallsyms', MAX_SYMBOLS_BYTES) ?? '';
    return names.map((wanted) => {
      const line = new RegExp(`^(\\w+) [tT] (${wanted}(\\.(isra|constprop|llvm)\\.\\d+)*)$`, 'm');
      const [, address, name] = line.exec(symbols) ?? [];
      if (!name) return undefined;
      const start = BigInt(`0x${address}`);
      return { name, start, end: start + BigInt(DESCRIPTION.exec(this.kernel.describeAddress(start))?.[2] ?? 0) };
    });
  }
}
