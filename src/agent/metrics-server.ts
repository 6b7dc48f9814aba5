import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Counter, Gauge, Registry } from 'prom-client';
import { Failure, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { packageManifest } from '../base/package-files.js';
import type { CaptureCost } from '../capture/capture.js';
import { parseListenAddress } from '../config/addresses.js';
import type { Listener } from './listener-slot.js';
import type { KindStatistics, StatisticsByKind, Uploads } from './statistics.js';

const MAX_CONNECTIONS = 32;
const IDLE_TIMEOUT_MS = 30_000;

/** The service's state, with counts since it started. */
export interface Health extends Uploads {
  isCapturing: boolean;
  lastAggregationMs: number;
  kinds: StatisticsByKind;
  writers: Record<string, { failures: number; skipped: number }>;
  reloads: Record<'applied' | 'refused', number>;
  cost: CaptureCost;
  slowdown: number;
}

type Sample = [labels: Record<string, string>, value: number];

function byLabel(label: string, values: Record<string, number>, others: Record<string, string> = {}): Sample[] {
  return Object.entries(values).map(([key, value]) => [{ ...others, [label]: key }, value]);
}

function registryOf(health: Health): Registry {
  const registry = new Registry();
  function metric(name: string, help: string, values: number | Sample[]): void {
    const samples: Sample[] = typeof values === 'number' ? [[{}, values]] : values;
    if (samples.length === 0) return;
    const options = { name, help, labelNames: Object.keys(samples[0][0]), registers: [registry] };
    const created = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    for (const [labels, value] of samples) created.inc(labels, value);
  }
  const own = (name: string, help: string, values: number | Sample[]) => metric(`stackprobe_${name}`, help, values);
  const perKind = (field: keyof KindStatistics): Sample[] =>
    Object.entries(health.kinds).flatMap(([kind, { [field]: value }]): Sample[] =>
      typeof value === 'number' ? [[{ kind }, value]] : byLabel('cause', value, { kind }),
    );
  const perWriter = (field: 'failures' | 'skipped'): Sample[] =>
    Object.entries(health.writers).map(([writer, counts]) => [{ writer }, counts[field]]);

  own('build_info', 'Always 1.', [[{ version: packageManifest().version, node: process.versions.node }, 1]]);
  own('samples_total', 'Events that the kernel counted.', perKind('samples'));
  own('stacks', 'Distinct stacks in the last aggregation.', perKind('stacks'));
  own('weight_total', 'Microseconds or bytes measured.', perKind('weight'));
  own('lost_weight_total', 'Weight whose stack could not be stored.', perKind('lost'));
  own('cut_weight_total', 'Weight whose stack walk ended short of a root.', perKind('cut'));
  own('grafted_weight_total', 'Cut weight that was grafted onto a whole stack.', perKind('grafted'));
  own('frames_total', 'Frames in the stacks that were taken.', perKind('frames'));
  own('unnamed_frames_total', 'Those of them without a symbol.', perKind('unnamed_frames'));
  own('unnamed_frames_by_cause_total', 'The same, by why they have none.', perKind('unnamed_frames_by_cause'));
  own('unnamed_weight_total', 'Weight whose innermost frame has no symbol.', perKind('unnamed'));
  own('last_aggregation_timestamp_seconds', 'When the maps were last drained.', health.lastAggregationMs / 1000);
  own('sampling_slowdown', 'Multiplies the sampling period while over the CPU budget.', health.slowdown);
  own('writer_failures_total', 'Writes that failed.', perWriter('failures'));
  own('writer_skipped_total', 'Writes skipped because the writer had fallen behind.', perWriter('skipped'));
  own('reloads_total', 'Reloads of the settings.', byLabel('result', health.reloads));
  own('bpf_map_bytes', 'Kernel memory in BPF maps.', health.cost.mapBytes);
  own('bpf_cpu_seconds_total', 'CPU time of the probes, by their own measure.', health.cost.bpfCpuMs / 1000);
  own('target_memory_bytes', 'Symbols, unwind tables and names held for profiled programs.', health.cost.targetBytes);
  own(
    'reader_cpu_seconds_total',
    "CPU time of the processes that read programs' files.",
    health.cost.readerCpuMs / 1000,
  );
  own('reader_resident_memory_bytes', 'Their resident memory.', health.cost.readerResidentBytes);
  for (const [prefix, uploads] of [
    ['', health.uploads],
    ['otlp_', health.otlp_uploads],
  ] as const) {
    if (!uploads) continue;
    const { accepted, failed_attempts, dropped, spooled, spooled_bytes, last_accepted } = uploads;
    own(`${prefix}uploads_total`, 'Uploads that the server accepted.', accepted);
    own(`${prefix}upload_failures_total`, 'Attempts to upload that failed.', failed_attempts);
    own(`${prefix}uploads_dropped_total`, 'Uploads that were given up.', byLabel('cause', dropped));
    own(`${prefix}spool_uploads`, 'Uploads that wait in the spool.', spooled);
    own(`${prefix}spool_bytes`, 'Disk space that they take.', spooled_bytes);
    const lastMs = last_accepted ? Date.parse(last_accepted) : 0;
    own(`${prefix}last_upload_timestamp_seconds`, 'When an upload was last accepted, or 0.', lastMs / 1000);
  }
  const { user, system } = process.cpuUsage();
  metric('process_cpu_seconds_total', 'User and system CPU time.', (user + system) / 1e6);
  metric('process_resident_memory_bytes', 'Resident memory.', process.memoryUsage.rss());
  metric('process_start_time_seconds', 'When the service started.', performance.timeOrigin / 1000);
  return registry;
}

async function answer(method: string | undefined, path: string, health: Health, response: ServerResponse) {
  const send = (status: number, body: string, type = 'text/plain; charset=utf-8') =>
    response.writeHead(status, { 'Content-Type': type, Allow: 'GET, HEAD' }).end(body);
  if (method !== 'GET' && method !== 'HEAD') send(405, 'only GET and HEAD\n');
  else if (path === '/metrics') send(200, await registryOf(health).metrics(), Registry.PROMETHEUS_CONTENT_TYPE);
  else if (path !== '/healthz') send(404, 'there is only /metrics and /healthz\n');
  else if (health.isCapturing) send(200, 'ok\n');
  else send(503, 'the last aggregation is overdue\n');
}

/** Serves /metrics and /healthz. */
export async function startMetricsServer(listen: string, healthNow: () => Health): Promise<Listener> {
  const server = createServer(({ method, url = '' }, response) => {
    answer(method, url.split('?')[0], healthNow(), response).catch((error: unknown) => {
      log.error(`cannot answer a request for metrics: ${messageOf(error)}`);
      response.destroy();
    });
  });
  server.maxConnections = MAX_CONNECTIONS;
  server.timeout = IDLE_TIMEOUT_MS;
  await new Promise<void>((resolve, reject) => {
    server.on('error', (error) => reject(new Failure(`cannot use metrics.listen = "${listen}": ${error.message}`)));
    server.listen(parseListenAddress(listen), resolve);
  });
  const { address, port } = server.address() as AddressInfo;
  log.info(`metrics at http://${address.includes(':') ? `[${address}]` : address}:${port}/metrics`);
  return {
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
