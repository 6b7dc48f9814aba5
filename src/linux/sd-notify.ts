import { closeSync } from 'node:fs';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { printable } from '../base/text.js';
import { libc, SystemError } from './libc.js';

// The protocol of sd_notify(3) is one datagram, so it needs no libsystemd. Node has no Unix datagram sockets.
const socket: (domain: number, type: number, protocol: number) => number = libc.func('int socket(int, int, int)');
const sendto: (fd: number, data: Buffer, bytes: number, flags: number, to: Buffer, toBytes: number) => number =
  libc.func('long sendto(int, const void *, size_t, int, const void *, uint32_t)');

// These are from <sys/socket.h>.
const AF_UNIX = 1;
const SOCK_DGRAM = 2;
const SOCK_CLOEXEC = 0o2000000;
const MSG_DONTWAIT = 0x40;

/** Encodes a `sockaddr_un`. A leading @ stands for the zero byte of an abstract name. */
function addressOf(path: string): Buffer {
  return Buffer.concat([Buffer.from(Uint16Array.of(AF_UNIX).buffer), Buffer.from(path.replace(/^@/, '\0'))]);
}

function send(path: string, message: Buffer): void {
  const fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0) throw new SystemError('socket');
  try {
    const address = addressOf(path);
    if (sendto(fd, message, message.length, MSG_DONTWAIT, address, address.length) < 0) throw new SystemError(path);
  } finally {
    closeSync(fd);
  }
}

/** Tells systemd about our state, if it started us and asked for that. */
export function notifySystemd(...assignments: string[]): void {
  const path = process.env.NOTIFY_SOCKET;
  if (!path) return;
  try {
    send(path, Buffer.from(assignments.map(printable).join('\n')));
  } catch (error) {
    log.warn(`cannot notify systemd: ${messageOf(error)}`);
  }
}

/** How long systemd waits for `WATCHDOG=1` before it restarts us, if it does. */
export function watchdogTimeoutMs(): number | undefined {
  const { WATCHDOG_USEC, WATCHDOG_PID = String(process.pid) } = process.env;
  return Number(WATCHDOG_USEC) > 0 && Number(WATCHDOG_PID) === process.pid ? Number(WATCHDOG_USEC) / 1000 : undefined;
}
