// How the service is doing, from the files that it keeps anyway, so that asking needs no port.

import { closeSync, createReadStream, openSync } from 'node:fs';
import { readdir, readFile, stat, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import * as v from 'valibot';
import {
  accumulate,
  type KindStatistics,
  OVERDUE_MS,
  type Statistics,
  type StatisticsByKind,
} from '../../agent/statistics.js';
import { codeOf, Failure, messageOf } from '../../base/errors.js';
import type { Settings } from '../../config/settings.js';
import { tryLock } from '../../linux/flock.js';
import type { KindName } from '../../profile/kinds.js';
import { DAY_MS, localDate } from '../../profile/local-time.js';
import { spaceOf } from '../../store/atomic-file.js';
import { MAX_AHEAD_MS, storedKinds, storedSpan } from '../../store/extent.js';
import { namesIn, statIfThere } from '../../store/folder-listing.js';
import { RUN_FILE, type RunRecord } from '../../writers/statistics-log.js';

const RECENT_MS = 15 * 60_000;
const MAX_TAIL_BYTES = 4 << 20;
/** A disk is full when less than both of these is free. */
const [FULL_SHARE, FULL_BYTES] = [0.03, 16 << 20];

type Line = Statistics & { time: string };
export type ServiceStatus = Awaited<ReturnType<typeof statusOf>>;

function parsed<T>(text: string, keys: string[]): T | undefined {
  const hasKeys = v.check((value: unknown) => keys.every((key) => Object.hasOwn(Object(value), key)));
  const { success, output } = v.safeParse(v.pipe(v.string(), v.parseJson(), hasKeys), text);
  return success ? (output as T) : undefined;
}

function isLocked(folder: string): boolean {
  try {
    const fd = openSync(folder, 'r');
    const isFree = tryLock(fd, { isShared: true });
    closeSync(fd);
    return !isFree;
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return false;
    throw new Failure(
      `cannot look into ${folder}: ${messageOf(error)}${codeOf(error) === 'EACCES' ? '; try sudo' : ''}`,
    );
  }
}

/** The last of those in the log, since a time, and over at most a quarter of an hour. A torn line is passed over. */
async function recentLines(logDir: string, sinceMs: number, latestMs: number): Promise<Line[]> {
  const lines: Line[] = [];
  // The service's zone may be a day ahead of ours.
  const isPast = (file: string) => /^stats-.*\.log$/.test(file) && file <= `stats-${localDate(latestMs + DAY_MS)}.log`;
  for (const name of (await namesIn(logDir, 'files')).filter(isPast).slice(-3)) {
    const start = Math.max(0, (await stat(join(logDir, name))).size - MAX_TAIL_BYTES);
    for await (const text of createInterface({ input: createReadStream(join(logDir, name), { start }) })) {
      const line = parsed<Line>(text, ['time', 'kinds', 'seconds']);
      if (line && Date.parse(line.time) >= sinceMs && Date.parse(line.time) <= latestMs) lines.push(line);
    }
  }
  const lastMs = Date.parse(lines.at(-1)?.time ?? '');
  return lines.filter(({ time }) => Date.parse(time) > lastMs - RECENT_MS);
}

function sharesOf({ weight, samples, lost, cut, unmerged, unnamed }: KindStatistics) {
  const sum = (byCause: Record<string, number>) => Object.values(byCause).reduce((total, part) => total + part, 0);
  const flaw = (byCause: Record<string, number>, total = sum(byCause)) => ({
    share: weight > 0 ? total / weight : 0,
    causes: Object.keys(byCause)
      .filter((cause) => total > 0 && byCause[cause] > 0)
      .sort((a, b) => byCause[b] - byCause[a]),
  });
  return { samples, weight, lost: flaw(lost), truncated: flaw(cut, unmerged), unnamed: flaw(unnamed ?? {}) };
}

function costOf(lines: Line[], last: Line) {
  const total = (pick: (line: Line) => number) => lines.reduce((sum, line) => sum + pick(line), 0);
  const seconds = total((line) => line.seconds);
  return {
    seconds,
    cpu_percent:
      total(({ cpu_ms, reader_cpu_ms = 0, bpf_cpu_ms = 0 }) => cpu_ms + reader_cpu_ms + bpf_cpu_ms) /
      (10 * seconds || 1),
    rss_bytes: last.rss_bytes + (last.reader_rss_bytes ?? 0),
    map_bytes: last.map_bytes,
    slowdown: last.slowdown,
  };
}

async function bytesUnder(folder: string): Promise<number> {
  let bytes = 0;
  for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) bytes += await bytesUnder(path);
    else if (entry.isFile()) bytes += (await statIfThere(path))?.size ?? 0;
  }
  return bytes;
}

async function storeOf(folders: string[], maxMb: number) {
  const [flameDir] = folders;
  const spans = await Promise.all((await storedKinds(flameDir)).map((kind) => storedSpan(flameDir, kind)));
  const ends = spans.flatMap((span) => (span ? [span.fromMs, span.untilMs] : []));
  const [from, until] = [Math.min, Math.max].map((end) =>
    ends.length > 0 ? new Date(end(...ends)).toISOString() : null,
  );
  const outermost = [...new Set(folders)].filter((folder) => !folders.some((other) => folder.startsWith(`${other}/`)));
  const sizes = await Promise.all(outermost.map(bytesUnder));
  const bytes = sizes.reduce((sum, size) => sum + size);
  return { folder: flameDir, bytes, max_bytes: maxMb * 2 ** 20, from, until, disks: await disksOf(folders) };
}

/** Each volume once, under the first of our folders that is on it. */
async function disksOf(folders: string[]) {
  const disks = new Map<number, { folder: string; total_bytes: number; free_bytes: number; full: boolean }>();
  for (const folder of folders) {
    const device = (await statIfThere(folder))?.dev;
    if (device === undefined || disks.has(device)) continue;
    const { totalBytes, freeBytes } = spaceOf(await statfs(folder));
    const full = freeBytes < Math.min(FULL_SHARE * totalBytes, FULL_BYTES);
    disks.set(device, { folder, total_bytes: totalBytes, free_bytes: freeBytes, full });
  }
  return [...disks.values()];
}

/** The running service's own record of its settings comes before these. */
export async function statusOf({ general, retention }: Settings, nowMs = Date.now()) {
  const { log_dir } = general;
  const running = isLocked(log_dir);
  const run = parsed<RunRecord>(await readFile(join(log_dir, RUN_FILE), 'utf8').catch(() => ''), ['started', 'kinds']);
  // A time in the future was written under a wrong clock, and says nothing.
  const pastMs = (time?: string) => (Date.parse(time ?? '') <= nowMs + MAX_AHEAD_MS ? Date.parse(time ?? '') : 0);
  const lines = await recentLines(log_dir, running ? pastMs(run?.started) : 0, nowMs + MAX_AHEAD_MS);
  const last = lines.at(-1);
  const totals: StatisticsByKind = {};
  for (const { kinds } of lines) accumulate(totals, kinds);
  const { aggregation_period, flame_dir, svg_dir } = run ?? general;
  const [lastMs, configuredMs] = [last?.time, run?.configured].map(pastMs);
  const kinds = lastMs > configuredMs ? (Object.keys(last?.kinds ?? {}) as KindName[]) : (run?.kinds ?? []);
  return {
    running,
    capturing: running && nowMs < Math.max(lastMs, configuredMs) + 1000 * aggregation_period + OVERDUE_MS,
    version: run?.release ?? null,
    pid: running ? (run?.pid ?? null) : null,
    started: run?.started ?? null,
    kinds,
    failed_kinds: run?.kinds.filter((kind) => !kinds.includes(kind)) ?? [],
    last_aggregation: last?.time ?? null,
    quality: Object.fromEntries(Object.entries(totals).map(([kind, own]) => [kind, sharesOf(own)])),
    cost: last ? costOf(lines, last) : null,
    write_failures: last?.write_failures ?? {},
    store: await storeOf([flame_dir, svg_dir, log_dir], run?.max_mb ?? retention.max_mb),
    uploads: { pyroscope: last?.uploads ?? null, otlp: last?.otlp_uploads ?? null },
  };
}
