import type { UploadStatistics } from '../../agent/statistics.js';
import { printable } from '../../base/text.js';
import { formatSpan, localClock, localDate } from '../../profile/local-time.js';
import { formatCount, formatShare, formatValue } from '../../profile/units.js';
import type { ServiceStatus } from './service-status.js';

const MAIN_CAUSES = 2;

type Row = [heading: string, text: string];

const bytes = (count: number): string => formatValue(count, 'bytes');
const when = (time: string): string => `${localDate(Date.parse(time))} ${localClock(Date.parse(time))}`;

function stateOf({ running, capturing, version, pid, started, store }: ServiceStatus): string {
  if (!running) return 'not running; see: journalctl -u stackprobe. If it writes elsewhere, give -c or --output-dir';
  const about = started ? `, version ${version}, pid ${pid}, since ${when(started)}` : '';
  const trouble = store.disks.some(({ full }) => full)
    ? 'but storing nothing, as its disk is full'
    : 'but not capturing';
  return `${capturing ? 'running' : `running ${trouble}`}${about}`;
}

function uploadsText({ accepted, dropped, spooled, spooled_bytes, failed_attempts, last_accepted }: UploadStatistics) {
  const losses = Object.entries(dropped).flatMap(([cause, count]) => (count > 0 ? `${count} dropped (${cause})` : []));
  const parts = [`${formatCount(accepted)} accepted${last_accepted ? `, the last at ${when(last_accepted)}` : ''}`];
  return [
    ...parts,
    `${spooled} waiting (${bytes(spooled_bytes)})`,
    `${failed_attempts} failed attempts`,
    ...losses,
  ].join('; ');
}

function* rowsOf(status: ServiceStatus, nowMs: number): Generator<Row> {
  const { kinds, failed_kinds, last_aggregation: last, quality, cost, store, uploads } = status;
  yield ['service', stateOf(status)];
  const failed = failed_kinds.length > 0 ? `; ${failed_kinds.join(', ')} could not start` : '';
  if (status.running) yield ['kinds', kinds.join(', ') + failed];
  yield [
    'aggregation',
    last ? `${when(last)}, ${formatCount(Math.round((nowMs - Date.parse(last)) / 1000))} s ago` : 'none yet',
  ];
  for (const [kind, { samples, lost, truncated, unnamed }] of Object.entries(quality)) {
    const flaws = Object.entries({ lost, truncated, unnamed }).map(([name, { share, causes }]) => {
      return `${name} ${formatShare(share, 1)}${causes.length > 0 ? ` (${causes.slice(0, MAIN_CAUSES).join(', ')})` : ''}`;
    });
    yield [kind, `${formatCount(samples)} events; ${flaws.join(', ')}`];
  }
  if (cost) {
    const slowed = cost.slowdown > 1 ? `; over its budget, so sampling ${cost.slowdown} times less often` : '';
    const memory = `${bytes(cost.rss_bytes)} resident, ${bytes(cost.map_bytes)} of maps`;
    yield ['cost', `${cost.cpu_percent.toFixed(2)}% of a core over ${Math.round(cost.seconds)} s, ${memory}${slowed}`];
  }
  const reach =
    store.from && store.until && formatSpan({ fromMs: Date.parse(store.from), untilMs: Date.parse(store.until) });
  yield [
    'store',
    `${bytes(store.bytes)} of ${bytes(store.max_bytes)}, ${reach || 'no profile yet'}, in ${store.folder}`,
  ];
  for (const { folder, total_bytes, free_bytes, full } of store.disks) {
    const space = `${bytes(free_bytes)} of ${bytes(total_bytes)} free under ${folder}`;
    if (full) yield ['disk', `full: ${space}; new profiles are lost until there is room`];
    else if (store.bytes + free_bytes < store.max_bytes)
      yield ['disk', `${space}, which is less than retention.max_mb allows; the oldest profiles make room`];
  }
  for (const [writer, count] of Object.entries(status.write_failures))
    yield ['failures', `${count} of the writer ${writer}`];
  for (const [server, own] of Object.entries(uploads)) if (own) yield [server, uploadsText(own)];
  if (last && !uploads.pyroscope && !uploads.otlp) yield ['uploads', 'off'];
}

export function statusText(status: ServiceStatus, nowMs = Date.now()): string {
  return [...rowsOf(status, nowMs)]
    .map(([heading, text]) => `${printable(`${heading.padEnd(12)} ${text}`)}\n`)
    .join('');
}
