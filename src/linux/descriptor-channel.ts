// Passes descriptors between processes, which Node's own channel does only for sockets. See unix(7) and cmsg(3).
import koffi from 'koffi';
import { libc, SystemError } from './libc.js';

// These are from <sys/socket.h>, for 64-bit Linux.
const AF_UNIX = 1;
const SOCK_SEQPACKET = 5;
const SOCK_CLOEXEC = 0o2000000;
const SOL_SOCKET = 1;
const SCM_RIGHTS = 1;
const MSG_NOSIGNAL = 0x4000;
const MSG_CMSG_CLOEXEC = 0x40000000;
const F_SETFL = 4;
const MESSAGE = { bytes: 56, iov: 16, iovlen: 24, control: 32, controllen: 40 };
const CONTROL = { len: 0, level: 8, type: 12, data: 16 };

const MAX_DESCRIPTORS = 8;
const MAX_TEXT_BYTES = 32 << 10;

const socketpair = libc.func('int socketpair(int, int, int, void *)');
const fcntl = libc.func('int fcntl(int, int, long)');
const sendmsg = libc.func('long sendmsg(int, void *, int)');
const recvmsg = libc.func('long recvmsg(int, void *, int)');

// Buffers of this size are outside V8's heap, so their addresses hold.
const memory = Buffer.allocUnsafeSlow(256 + MAX_TEXT_BYTES).fill(0);
const [message, vector, control, text] = [[0, 64], [64, 80], [128, 256], [256]].map(([from, to]) =>
  memory.subarray(from, to),
);

function describe(textBytes: number, controlBytes: number): Buffer {
  const addressOf = (part: Buffer) => koffi.address(memory) + BigInt(part.byteOffset);
  vector.writeBigUInt64LE(addressOf(text), 0);
  vector.writeUInt32LE(textBytes, 8);
  message.writeBigUInt64LE(addressOf(vector), MESSAGE.iov);
  message.writeUInt32LE(1, MESSAGE.iovlen);
  message.writeBigUInt64LE(addressOf(control), MESSAGE.control);
  message.writeUInt32LE(controlBytes, MESSAGE.controllen);
  return message;
}

/** Two ends, each of which gets whole messages from the other. */
export function openChannel(): [number, number] {
  const ends = new Int32Array(2);
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) throw new SystemError('socketpair');
  return [ends[0], ends[1]];
}

/** The text must not be empty. */
export function sendDescriptors(channel: number, note: string, fds: number[]): void {
  const controlBytes = fds.length > 0 ? CONTROL.data + 4 * fds.length : 0;
  control.writeBigUInt64LE(BigInt(controlBytes), CONTROL.len);
  control.writeUInt32LE(SOL_SOCKET, CONTROL.level);
  control.writeUInt32LE(SCM_RIGHTS, CONTROL.type);
  for (const [index, fd] of fds.entries()) control.writeInt32LE(fd, CONTROL.data + 4 * index);
  if (sendmsg(channel, describe(text.write(note), controlBytes), MSG_NOSIGNAL) < 0) throw new SystemError('sendmsg');
}

/** Waits for a message. Nothing if the other end is closed. */
export function receiveDescriptors(channel: number): { note: string; fds: number[] } | undefined {
  for (;;) {
    const bytes = Number(
      recvmsg(channel, describe(MAX_TEXT_BYTES, CONTROL.data + 4 * MAX_DESCRIPTORS), MSG_CMSG_CLOEXEC),
    );
    if (bytes < 0 && new SystemError('recvmsg').code === 'EINTR') continue;
    if (bytes <= 0) return undefined;
    const count =
      message.readUInt32LE(MESSAGE.controllen) > 0 ? (control.readUInt32LE(CONTROL.len) - CONTROL.data) / 4 : 0;
    const fds = Array.from({ length: count }, (_, index) => control.readInt32LE(CONTROL.data + 4 * index));
    return { note: text.toString('utf8', 0, bytes), fds };
  }
}

/** Calls back once, when a message waits or the other end has closed. Returns a function that stops the wait. */
export function onceReadable(channel: number, callback: () => void): () => void {
  let isOpen = true;
  const stop = () => {
    if (!isOpen) return;
    isOpen = false;
    poll.close();
    // Polling made it non-blocking, also for any process that it is handed to.
    fcntl(channel, F_SETFL, 0);
  };
  const poll = koffi.node.poll(channel, { readable: true }, () => {
    stop();
    callback();
  });
  poll.unref();
  return stop;
}
