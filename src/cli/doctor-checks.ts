import { release } from 'node:os';
import { messageOf } from '../base/errors.js';
import { Capture } from '../capture/capture.js';
import { Kernel } from '../capture/kernel.js';
import type { Targets } from '../capture/targets.js';
import type { Settings } from '../config/settings.js';
import { libdw } from '../linux/libdw.js';
import { blockages } from '../linux/needed-calls.js';
import { PREREQUISITES } from '../linux/prerequisites.js';
import { hasCapability, TO_CHANGE_USER } from '../linux/privileges.js';
import { readProc } from '../linux/procfs.js';
import { OpenFile } from '../linux/target-files.js';
import { KIND_NAMES, type KindName } from '../profile/kinds.js';

export interface Finding {
  /** A `limit` costs some detail; with a `problem`, nothing can be profiled. */
  status: 'ok' | 'limit' | 'problem';
  subject: string;
  detail: string;
}

const NAMING_CAPABILITIES = ['SYS_PTRACE', 'DAC_READ_SEARCH', 'SYS_ADMIN'] as const;
/** This is PROC_PID_INIT_INO in <linux/proc_ns.h>. */
const HOST_PID_NAMESPACE = 0xeffffffc;

async function attempt(
  subject: string,
  onFailure: Finding['status'],
  check: () => string | Promise<string>,
): Promise<Finding> {
  try {
    return { status: 'ok', subject, detail: await check() };
  } catch (error) {
    return { status: onFailure, subject, detail: messageOf(error) };
  }
}

function either(subject: string, isOk: boolean, good: string, bad: string): Finding {
  return { status: isOk ? 'ok' : 'limit', subject, detail: isOk ? good : bad };
}

function kernelFindings(kernel: Kernel): Finding[] {
  const ownFile = OpenFile.open('/proc/self/exe');
  const findsFiles = ownFile !== undefined && kernel.factsOfOpenFile(ownFile) !== undefined;
  ownFile?.close();
  return [
    findsFiles
      ? { status: 'ok', subject: 'mappings', detail: 'the probes find the file behind an address' }
      : {
          status: 'problem',
          subject: 'mappings',
          detail: `Linux ${release()} keeps them in a form that this stackprobe cannot read. Upgrade stackprobe.`,
        },
    either(
      'unwinding',
      kernel.hasOwnWalker,
      `whole stacks without frame pointers, in each language${kernel.walkerSuffix ? ', in the build for kernels without bpf_loop' : ''}`,
      'this kernel refuses our own walker: frame pointers only, to 127 frames, and only native frames. Linux 5.17 lifts this.',
    ),
    either(
      'blocked threads',
      kernel.loads('blocked', 'walk_blocked'),
      'a thread that never wakes still shows in offcpu',
      'a wait shows only once it ends. Linux 5.18 lifts this.',
    ),
    either(
      'PID namespace',
      kernel.pidNamespace === HOST_PID_NAMESPACE,
      "the host's, so every process is in view",
      "only this one and those inside it are in view. Run in the host's (--pid=host, hostPID: true) to see all.",
    ),
  ];
}

function hostFindings(): Finding[] {
  const missing = NAMING_CAPABILITIES.filter((name) => !hasCapability(name)).map((name) => `CAP_${name}`);
  return [
    either(
      'source lines',
      libdw() !== null,
      'libdw reads inlined functions and lines from debug information',
      'C, C++ and Rust have no inlined functions or lines. Install libdw1 or elfutils-libs.',
    ),
    either('system calls', blockages().length === 0, 'none that is needed is blocked', blockages().join(' ')),
    either(
      'kernel names',
      Boolean(readProc('kallsyms')),
      'the kernel knows the names of its functions',
      'kernel frames have no names, as /proc/kallsyms is missing or empty. The kernel needs CONFIG_KALLSYMS.',
    ),
    either(
      'user names',
      missing.length === 0,
      "any process's files can be read",
      `other users' processes and deleted files may go unnamed. Grant ${missing.join(' and ')}.`,
    ),
    either(
      'readers',
      TO_CHANGE_USER.every(hasCapability),
      "programs' files are parsed by a user of their own, with no capabilities",
      "programs' files are parsed as root, with no capabilities. Grant CAP_SETUID, CAP_SETGID and CAP_KILL.",
    ),
  ];
}

/** Starts the kind for real, aimed at a program that is never run, so that nothing is profiled. */
async function tryKind(settings: Settings, kind: KindName): Promise<string> {
  const flame_name = { ...settings.flame_name };
  for (const name of KIND_NAMES) flame_name[name] = name === kind;
  const targets: Targets = { pids: [], programs: [{ path: '/bin/sh' }] };
  const capture = await Capture.start({ ...settings, flame_name }, targets, {
    add() {},
    beginWindow() {},
    wantsNewWindow: false,
  });
  await capture.close();
  return kind === 'memleak' ? 'loads; it attaches to the processes that you name' : 'loads and attaches';
}

/** What this host can and cannot do. It stops at a problem that would make the later findings meaningless. */
export async function* diagnose(settings: Settings): AsyncGenerator<Finding> {
  let isBlocked = false;
  for (const [subject, check] of Object.entries(PREREQUISITES)) {
    const finding = await attempt(subject, 'problem', check);
    isBlocked ||= finding.status === 'problem';
    yield finding;
  }
  if (isBlocked) return;

  let kernel: Kernel | undefined;
  yield await attempt('BPF', 'problem', () => {
    kernel = new Kernel(settings);
    return `Linux ${release()} accepts the programs`;
  });
  if (!kernel) return;
  yield* kernelFindings(kernel);
  await kernel.close();
  yield* hostFindings();
  for (const kind of KIND_NAMES) {
    yield await attempt(kind, settings.flame_name[kind] ? 'problem' : 'limit', () => tryKind(settings, kind));
  }
}
