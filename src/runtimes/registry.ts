import type { Runtime } from './runtime.js';

export const RUNTIMES: readonly Runtime[] = [];
