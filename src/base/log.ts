import { fstatSync } from 'node:fs';
import { printable } from './text.js';

/** Priorities from syslog(3), which journald reads from a `<N>` prefix. */
const PRIORITY = { error: 3, warning: 4, info: 6, debug: 7 } as const;
type Level = keyof typeof PRIORITY;

const REPEAT_AFTER_MS = 10 * 60_000;
const MAX_TOPICS = 4096;

const topics = new Map<string, { loggedAtMs: number; suppressed: number }>();
const said = new Set<string>();
const toJournal = isJournal();

/** systemd.exec(5): the variable is inherited, so it counts only when it names our own standard error. */
function isJournal(): boolean {
  if (!process.env.JOURNAL_STREAM) return false;
  const { dev, ino } = fstatSync(2);
  return process.env.JOURNAL_STREAM === `${dev}:${ino}`;
}

function write(level: Level, message: string): void {
  if (level === 'debug' && !process.env.STACKPROBE_DEBUG) return;
  const prefix = toJournal ? `<${PRIORITY[level]}>` : `stackprobe: ${level === 'info' ? '' : `${level}: `}`;
  process.stderr.write(`${prefix}${printable(message)}\n`);
}

/** Writes a topic's message at most once in ten minutes, with the number held back since. */
function writeSparingly(level: Level, message: string, topic: string): void {
  const nowMs = performance.now();
  const last = topics.get(topic);
  if (last && nowMs - last.loggedAtMs < REPEAT_AFTER_MS) {
    last.suppressed++;
    return;
  }
  if (topics.size >= MAX_TOPICS) topics.clear();
  topics.set(topic, { loggedAtMs: nowMs, suppressed: 0 });
  write(level, last?.suppressed ? `${message} (${last.suppressed} more like it were not logged)` : message);
}

/** One line a message, on standard error. Warnings and errors that share a topic do not flood the log. */
export const log = {
  debug: (message: string): void => write('debug', message),
  info: (message: string): void => write('info', message),
  warn: (message: string, topic: string = message): void => writeSparingly('warning', message, topic),
  error: (message: string, topic: string = message): void => writeSparingly('error', message, topic),
  /** Logs a message only once, which suits advice that holds for as long as we run. */
  once(message: string): void {
    if (said.size < MAX_TOPICS && said.size < said.add(message).size) write('info', message);
  },
  /** Says that a topic's trouble is over, if any was logged. */
  recovered(message: string, topic: string): void {
    if (topics.delete(topic)) write('info', message);
  },
};
