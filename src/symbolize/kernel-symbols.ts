// The kernel names its own code, that of its modules and that of BPF programs, one function at a time. A table of all its
// symbols would take megabytes, and each reading of it a tenth of a second.

import { copyOfText } from '../base/copy-of-text.js';
import { joinHalves, lastAtOrBelow } from '../base/typed-arrays.js';
import { readProc } from '../linux/procfs.js';
import type { SharedMaps } from '../linux/shared-maps.js';

const DESCRIPTION = /^(\S+)\+(0x\w+)\/(0x\w+)( \[)?/;
const MADE_AT_RUN_TIME = /^bpf_(prog_[0-9a-f]{16}|trampoline_|dispatcher_)/;
/** On x86-64, a system call with no arguments has one function for all callers, which the kernel may call by any of its names. */
const SHARED_CALL =
  /^__(?:ia32|do)_sys_(?=(v?fork|get(e?[gu]id|p?pid|tid|pgrp)|setsid|sync|pause|sched_yield|munlockall|vhangup|inotify_init|rt_sigreturn|u(ret)?probe|(ni|restart)_syscall)$)/;
/** These mark a part of the kernel's code. The kernel prefers `_stext` to the function there, which on arm64 may run interrupts. */
const MARK = /^_s?text$|_text_(start|end)$/;

/** Each question takes five system calls, so answers are kept for this long, though modules come and go. */
const KEPT_MS = 600_000;
/** A BPF program often takes the place of another, so its name is kept only for the drain that has asked. */
const PROGRAM_KEPT_MS = 500;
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
  /** These hold the functions that have been asked about, in the order of their starts. */
  private starts: number[] = [];
  private functions: (KernelName & { bytes: number; untilMs: number })[] = [];
  private forgottenAtMs = 0;
  private firstSymbols?: string;

  constructor(
    private readonly kernel: Pick<SharedMaps, 'describeAddress'>,
    private readonly nowMs = () => performance.now(),
    private readonly readList = (maxBytes?: number) => readProc('kallsyms', maxBytes) ?? '',
  ) {}

  /** Takes the halves of an address. */
  nameAt(high: number, low: number): KernelName | undefined {
    const nowMs = this.nowMs();
    if (nowMs - this.forgottenAtMs >= KEPT_MS) [this.starts, this.functions, this.forgottenAtMs] = [[], [], nowMs];
    const { starts, functions } = this;
    // A number holds the low 52 bits exactly, and the rest are ones in every kernel address.
    const key = joinHalves(low, high & 0xfffff);
    const before = lastAtOrBelow(starts, key);
    if (before >= 0 && key - starts[before] < functions[before].bytes && nowMs < functions[before].untilMs)
      return functions[before];

    const address = (BigInt(high >>> 0) << 32n) | BigInt(low >>> 0);
    const [, given, next, bytes, module] = DESCRIPTION.exec(this.kernel.describeAddress(address)) ?? [];
    const name = given && MARK.test(given) ? this.firstFunctionAt(address + 1n - BigInt(next)) : given;
    if (!name) return undefined;
    const isProgram = MADE_AT_RUN_TIME.test(name);
    const found = {
      name: name.replace(SHARED_CALL, '__x64_sys_'),
      isCore: !module && !isProgram,
      bytes: Number(bytes),
      untilMs: isProgram ? nowMs + PROGRAM_KEPT_MS : Infinity,
    };
    const start = key + 1 - Number(next);
    // What was known to start within it has been unloaded.
    const [from, until] = [start, start + found.bytes].map((edge) => lastAtOrBelow(starts, edge - 1) + 1);
    starts.splice(from, until - from, start);
    functions.splice(from, until - from, found);
    return found;
  }

  /** Finds functions of the kernel itself. Each call reads the whole list of its symbols. */
  functionsNamed(names: string[]): (KernelFunction | undefined)[] {
    const symbols = this.readList(MAX_SYMBOLS_BYTES);
    return names.map((wanted) => {
      const line = new RegExp(`^(\\w+) [tT] (${wanted}(\\.(isra|constprop|llvm)\\.\\d+)*)$`, 'm');
      const [, address, name] = line.exec(symbols) ?? [];
      if (!name) return undefined;
      const start = BigInt(`0x${address}`);
      const bytes = BigInt(DESCRIPTION.exec(this.kernel.describeAddress(start))?.[3] ?? 0);
      return { name: copyOfText(name), start, end: start + bytes };
    });
  }

  /** The list of symbols is in the order of their addresses, so its beginning has those at the start of the code. */
  private firstFunctionAt(start: bigint): string | undefined {
    this.firstSymbols ??= this.readList();
    const lines = this.firstSymbols.matchAll(new RegExp(`^${start.toString(16)} [tT] (\\S+)\\n`, 'gm'));
    return Array.from(lines, ([, name]) => name).find((name) => !MARK.test(name));
  }
}
