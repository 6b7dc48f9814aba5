import { HOTSPOT } from './hotspot/hotspot.js';
import type { Runtime } from './runtime.js';

export const RUNTIMES: readonly Runtime[] = [HOTSPOT];
