import { randomBytes } from 'node:crypto';
import type { Command } from 'commander';
import { UsageError } from '../base/errors.js';
import { log } from '../base/log.js';
import { parseListenAddress } from '../config/addresses.js';
import { loadSettings, withOutputDir } from '../config/settings.js';
import { nameSourcesOf } from '../symbolize/debug-files/sources.js';
import { tokenIn } from '../viewer/access.js';
import { startViewer } from '../viewer/server.js';
import { defineStoreOptions, type StoreOptions } from './source.js';
import { defineDebugDir } from './view-options.js';

const DEFAULT_LISTEN = '127.0.0.1:7070';

async function serve({
  config,
  outputDir,
  listen,
  debugDir = [],
}: StoreOptions & { listen?: string; debugDir?: string[] }): Promise<void> {
  if (listen !== undefined && !parseListenAddress(listen))
    throw new UsageError(`--listen must be HOST:PORT, such as ${DEFAULT_LISTEN}, not "${listen}"`);
  const settings = withOutputDir(loadSettings(config), outputDir);
  const store = { flameDir: settings.general.flame_dir, names: nameSourcesOf(settings, debugDir) };
  const { token_file } = settings.http;
  const madeToken = randomBytes(24).toString('base64url');
  const token = async () => (token_file ? tokenIn(token_file) : madeToken);
  await token();
  const viewer = await startViewer(listen ?? settings.http.listen ?? DEFAULT_LISTEN, {
    isStandalone: true,
    store: () => store,
    token,
  });
  // A fixed token outlives this run, so it stays out of the log.
  log.info(`viewer at ${viewer.url}${token_file ? '' : `?token=${madeToken}`}`);
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => viewer.close());
}

export function define(command: Command): void {
  command
    .description('browse, filter and compare the stored profiles in a web browser')
    .option(
      '--listen <host:port>',
      `where to listen; port 0 is any free one (default: http.listen, or ${DEFAULT_LISTEN})`,
    );
  defineStoreOptions(defineDebugDir(command)).action(serve);
}
