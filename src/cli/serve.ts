import type { Command } from 'commander';
import { UsageError } from '../base/errors.js';
import { parseListenAddress } from '../config/addresses.js';
import { loadSettings, withOutputDir } from '../config/settings.js';
import { startViewer } from '../viewer/server.js';
import { defineStoreOptions, type StoreOptions } from './source.js';

const DEFAULT_LISTEN = '127.0.0.1:7070';

async function serve({ config, outputDir, listen }: StoreOptions & { listen?: string }): Promise<void> {
  if (listen !== undefined && !parseListenAddress(listen))
    throw new UsageError(`--listen must be HOST:PORT, such as ${DEFAULT_LISTEN}, not "${listen}"`);
  const { general, http } = withOutputDir(loadSettings(config), outputDir);
  const viewer = await startViewer(listen ?? http.listen ?? DEFAULT_LISTEN, () => general.flame_dir);
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => viewer.close());
}

export function define(command: Command): void {
  command
    .description('browse, filter and compare the stored profiles in a web browser')
    .option(
      '--listen <host:port>',
      `where to listen; port 0 is any free one (default: http.listen, or ${DEFAULT_LISTEN})`,
    );
  defineStoreOptions(command).action(serve);
}
