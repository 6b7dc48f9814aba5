import { HOTSPOT } from './hotspot/hotspot.js';
import { PYTHON } from './python/python.js';
import type { Runtime } from './runtime.js';
import { V8 } from './v8/v8.js';

export const RUNTIMES: readonly Runtime[] = [HOTSPOT, PYTHON, V8];

export function runtimeWithId(id: number): Runtime {
  const runtime = RUNTIMES.find((candidate) => candidate.id === id);
  if (!runtime) throw new Error(`there is no runtime ${id}`);
  return runtime;
}
