import { printable } from '../base/text.js';

export const LOST = '[lost]';
export const TRUNCATED = '[truncated]';
export const RUNQUEUE = '[runqueue]';
/** Code in no file and in no perf map. */
export const UNKNOWN = '[unknown]';

export const KERNEL_SUFFIX = '_[k]';
export const JIT_SUFFIX = '_[j]';
export const PYTHON_SUFFIX = '_[p]';

const MAX_NAME_LENGTH = 1024;

/** Turns a name from a profiled program into one frame of folded text. */
export function frameName(name: string): string {
  const bounded = name.length > MAX_NAME_LENGTH ? `${name.slice(0, MAX_NAME_LENGTH - 1)}…` : name;
  return printable(bounded).replaceAll(';', ':');
}

export function threadFrame(name: string): string {
  return frameName(`[Thread]${name}`);
}

/** Who a process is. `service` is what Pyroscope and the viewer group by. */
export interface ProcessLabels {
  pid: number;
  comm: string;
  service: string;
  namespace?: string;
  pod?: string;
  container?: string;
}

/** The frames that every stack of the process starts with. */
export function processFrames({ pod, container, pid, comm }: ProcessLabels): string[] {
  const frames = [pod && `[Pod]${pod}`, container && `[Con]${container}`, `[${pid}]${comm}`];
  return frames.flatMap((frame) => (frame ? [frameName(frame)] : []));
}

export type FrameClass = 'owner' | 'marker' | 'kernel' | 'jit' | 'python' | 'unnamed' | 'native';

const MARKERS = new Set([LOST, TRUNCATED, RUNQUEUE]);

export function isUnnamed(frame: string): boolean {
  return frame === UNKNOWN || (frame.includes('+') && /\+0x[0-9a-f]+$/.test(frame));
}

/** What a frame stands for, by its spelling. An owner is a Pod, container, process or thread. */
export function classOf(frame: string): FrameClass {
  if (frame.endsWith(KERNEL_SUFFIX)) return 'kernel';
  if (frame.endsWith(JIT_SUFFIX)) return 'jit';
  if (frame.endsWith(PYTHON_SUFFIX)) return 'python';
  if (MARKERS.has(frame)) return 'marker';
  if (/^\[(Pod|Con|Thread|Process|\d+)\]/.test(frame)) return 'owner';
  return isUnnamed(frame) ? 'unnamed' : 'native';
}
