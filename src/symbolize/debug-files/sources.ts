import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { UsageError } from '../../base/errors.js';
import { type Settings, serviceCacheOf } from '../../config/settings.js';
import type { DebuginfodSettings } from './debuginfod.js';
import { clientVariablesOf } from './debuginfod-environment.js';

/** Where names may come from after capture. It is plain data, for the viewer's queries are in another process. */
export interface NameSources {
  folders: string[];
  debuginfod: DebuginfodSettings;
}

/** `asked` are from `--debug-dir`. */
export function nameSourcesOf(settings: Settings, asked: string[] = [], { isService = false } = {}): NameSources {
  const { general, application } = settings;
  const ownCache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'stackprobe', 'debuginfod');
  for (const folder of asked) if (!existsSync(folder)) throw new UsageError(`--debug-dir ${folder} does not exist`);
  return {
    folders: [...asked, ...application.flatMap((entry) => entry.debug_dir ?? []), general.debug_dir],
    debuginfod: {
      ...(general.debuginfod_urls.length > 0 && clientVariablesOf(process.env)),
      urls: general.debuginfod_urls,
      cacheFolder: isService ? serviceCacheOf(settings) : ownCache,
      cacheMb: general.debuginfod_cache_mb,
    },
  };
}
