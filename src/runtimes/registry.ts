import { DOTNET } from './dotnet/dotnet.js';
import { HOTSPOT } from './hotspot/hotspot.js';
import { PHP } from './php/php.js';
import { PYTHON } from './python/python.js';
import { RUBY } from './ruby/ruby.js';
import type { Runtime } from './runtime.js';
import { V8 } from './v8/v8.js';

export const RUNTIMES: readonly Runtime[] = [HOTSPOT, PYTHON, V8, RUBY, PHP, DOTNET];

export function runtimeWithId(id: number): Runtime {
  const runtime = RUNTIMES.find((candidate) => candidate.id === id);
  if (!runtime) throw new Error(`there is no runtime ${id}`);
  return runtime;
}
