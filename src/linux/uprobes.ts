// Uprobes in one process. Attaching takes that process's locks, so it is done in libuv's threads.
import { close } from 'node:fs';
import koffi from 'koffi';
import { BpfLink, type BpfProgram } from './bpf-object.js';
import { libbpf } from './libbpf.js';
import { libc, SYSCALL, SystemError } from './libc.js';

// These describe the `link_create` member of `union bpf_attr` in <linux/bpf.h>.
const BPF_LINK_CREATE = 28;
export const BPF_TRACE_UPROBE_MULTI = 48;
const LINK = { bytes: 64, prog_fd: 0, attach_type: 8, path: 16, offsets: 24, cookies: 40, cnt: 48, pid: 56 };
/** This is the layout of `struct bpf_uprobe_opts`. */
const OPTIONS = { bytes: 24, sz: 0, bpf_cookie: 16 };

const bpf = libc.func('long syscall(long call, long command, void *attributes, long bytes)');

export interface Uprobe {
  fileOffset: number;
  cookie: bigint;
}

export interface Link {
  close(): Promise<void>;
}

/** The attributes, followed by all that they point to. */
function linkAttributes(program: BpfProgram, pid: number, path: string, probes: Uprobe[]): Buffer {
  const [offsetsAt, cookiesAt, pathAt] = [0, 8, 16].map((bytes) => LINK.bytes + bytes * probes.length);
  // A buffer of this size is outside V8's heap, so its address holds.
  const bytes = Buffer.allocUnsafeSlow(pathAt + Buffer.byteLength(path) + 256).fill(0);
  const point = (field: number, at: number) => bytes.writeBigUInt64LE(koffi.address(bytes) + BigInt(at), field);
  bytes.writeUInt32LE(libbpf().programFd(program.handle), LINK.prog_fd);
  bytes.writeUInt32LE(BPF_TRACE_UPROBE_MULTI, LINK.attach_type);
  bytes.writeUInt32LE(probes.length, LINK.cnt);
  bytes.writeInt32LE(pid, LINK.pid);
  point(LINK.offsets, offsetsAt);
  point(LINK.cookies, cookiesAt);
  point(LINK.path, pathAt);
  for (const [index, { fileOffset, cookie }] of probes.entries()) {
    bytes.writeBigUInt64LE(BigInt(fileOffset), offsetsAt + 8 * index);
    bytes.writeBigUInt64LE(cookie, cookiesAt + 8 * index);
  }
  bytes.write(path, pathAt);
  return bytes;
}

/**
 * Whether one link can hold many uprobes (Linux 6.6) for all the threads of a process (6.10). The fix for the threads
 * also made a negative pid invalid, which is how libbpf tells.
 */
export function takesManyUprobes(program: BpfProgram): boolean {
  const errorFor = (pid: number) => {
    bpf(SYSCALL.bpf, BPF_LINK_CREATE, linkAttributes(program, pid, '/', [{ fileOffset: 0, cookie: 0n }]), LINK.bytes);
    return new SystemError('bpf').code;
  };
  return errorFor(0) === 'EBADF' && errorFor(-1) === 'EINVAL';
}

/** Attaches a program that was loaded as BPF_TRACE_UPROBE_MULTI to a process whose main thread is alive. */
export function attachMany(program: BpfProgram, pid: number, path: string, probes: Uprobe[]): Promise<Link> {
  const attributes = linkAttributes(program, pid, path, probes);
  return new Promise((resolve, reject) => {
    bpf.async(SYSCALL.bpf, BPF_LINK_CREATE, attributes, LINK.bytes, (_: unknown, fd: number) => {
      if (fd < 0) reject(new SystemError(`cannot put ${attributes.readUInt32LE(LINK.cnt)} uprobes in it`));
      else resolve({ close: () => new Promise((closed) => close(fd, () => closed())) });
    });
  });
}

/** It fires in every thread of the process, for as long as this one lives. */
export function attachOne(
  program: BpfProgram,
  tid: number,
  path: string,
  { fileOffset, cookie }: Uprobe,
): Promise<Link> {
  const options = Buffer.allocUnsafeSlow(128).fill(0);
  options.writeUInt32LE(OPTIONS.bytes, OPTIONS.sz);
  options.writeBigUInt64LE(cookie, OPTIONS.bpf_cookie);
  return new Promise((resolve, reject) => {
    libbpf().attachUprobe.async(program.handle, tid, path, fileOffset, options, (_, link) => {
      if (link) resolve(new BpfLink(link));
      else reject(new SystemError('cannot put a uprobe in it'));
    });
  });
}
