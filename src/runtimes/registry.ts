import { HOTSPOT } from './hotspot/hotspot.js';
import { PYTHON } from './python/python.js';
import type { Runtime } from './runtime.js';

export const RUNTIMES: readonly Runtime[] = [HOTSPOT, PYTHON];
