import { parseSettings, withOutputDir } from '../../src/config/settings.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { processFrames } from '../../src/profile/frames.js';
import { emptyAccounting } from '../../src/profile/profile.js';
import { Pyroscope } from '../../src/writers/pyroscope/pyroscope.js';
import { UploadTimes } from '../../src/writers/pyroscope/upload-times.js';
import { UploadHistory } from '../../src/writers/upload/delivery.js';
import { UploadWriter } from '../../src/writers/upload/upload-writer.js';
import { scratch, until } from '../support/cli.js';
import { alsoAggregation } from '../support/profiles.js';

const QUICK = { requestTimeoutMs: 20_000, firstBackoffMs: 5, maxBackoffMs: 40 };

export const NGINX = { pid: 42, comm: 'nginx', service: 'shop/app', namespace: 'shop', pod: 'web-0', container: 'app' };
export const REDIS = { pid: 7, comm: 'redis-server', service: 'redis.service' };

/** A profile of `[process, frames, weight]` rows, that began `agoSeconds` ago. */
export function profileOf(rows, { kind = 'oncpu', agoSeconds = 60, seconds = 1 } = {}) {
  const tree = new CallTree();
  for (const [process, frames, weight] of rows) {
    tree.add(tree.path([...(process ? processFrames(process) : []), ...frames]), weight);
  }
  const fromMs = (Math.floor(Date.now() / 1000) - agoSeconds) * 1000;
  const processes = [...new Set(rows.flatMap(([process]) => process ?? []))];
  const span = { fromMs, untilMs: fromMs + seconds * 1000 };
  return alsoAggregation({ kind, host: 'node-1', span, tree, processes, accounting: emptyAccounting(), buildIds: {} });
}

/** An open writer that retries quickly, and is closed when the test ends. */
export async function openWriter(
  t,
  config,
  { folder = scratch(), aggregationSeconds = 0.01, previous, ...timing } = {},
) {
  const settings = withOutputDir(parseSettings(config), folder);
  settings.general.aggregation_period = aggregationSeconds;
  const history = previous?.history ?? new UploadHistory();
  const protocol = new Pyroscope(settings, new UploadTimes());
  const writer = new UploadWriter(protocol, settings, history, { ...QUICK, ...timing });
  t.after(() => writer.close(0));
  if (previous) writer.succeed(previous.writer);
  await previous?.writer.close(0);
  await writer.open();
  return { writer, history, folder, delivered: () => until('an empty spool', () => writer.spool.length === 0) };
}

/** What is logged during the test. */
export function captureLog(t) {
  const lines = [];
  t.mock.method(process.stderr, 'write', (line) => lines.push(line));
  return () => lines.join('');
}
