import { closeSync } from 'node:fs';
import { type ByteSource, bufferSource } from '../base/byte-source.js';
import { codeOf, messageOf } from '../base/errors.js';
import type { DebugPlaces } from '../binary/symbols/debug-files.js';
import { receiveDescriptors, sendDescriptors } from '../linux/descriptor-channel.js';
import type { Rights } from '../linux/rights.js';
import { type FilePlace, type FileStamp, OpenFile, openRegular, stampOf } from '../linux/target-files.js';
import { Unreadable } from '../profile/unnamed-causes.js';
import { CHANNEL } from './channels.js';

/** A file that code ran from: where it is, by the request's first handle, and what the kernel saw of it then. */
export interface FileThatRan extends FilePlace {
  size: number;
  modifiedNs: bigint;
  /** These bytes stand in for the file of the vDSO, which has none. */
  bytes?: Uint8Array;
}

/** Says where to look for debug files. The request's last handles are our root folder and, if it is known, the target's. */
export interface DebugSearch {
  pathInRoot: string;
  debugDirs: string[];
  sharedPath?: string;
  rights?: Rights;
}

export function placesOf({ pathInRoot, debugDirs, sharedPath, rights }: DebugSearch, roots: number[]): DebugPlaces {
  const [ourRoot, targetRoot] = roots;
  return {
    ...{ path: pathInRoot, debugDirs, sharedPath },
    openAsTarget: (path) => (targetRoot === undefined ? undefined : openIfThere(targetRoot, { path, rights })),
    openAsOperator: (path) => openIfThere(ourRoot, { path }),
  };
}

let openings = 0;

export const openingsSoFar = (): number => openings;

function openThroughOpener(handle: number, { path, refusesLinks, rights, runBy }: FilePlace): OpenFile {
  openings++;
  sendDescriptors(CHANNEL.opener, JSON.stringify({ path, refusesLinks, rights, runBy }), [handle]);
  const { note = 'EACCES', fds = [] } = receiveDescriptors(CHANNEL.opener) ?? {};
  if (fds.length === 0) throw Object.assign(new Error(`cannot open it: ${note}`), { code: note });
  return new OpenFile(fds[0], (JSON.parse(note) as { stamp?: FileStamp }).stamp);
}

/** An opener is a second process, so the reader first looks by itself. Most files that a target names are not there. */
export function openTargetFile(handle: number, place: FilePlace): OpenFile {
  try {
    const fd = openRegular(handle, place);
    if (!place.rights) return new OpenFile(fd);
    closeSync(fd);
  } catch (error) {
    if (codeOf(error) !== 'EACCES') throw error;
  }
  return openThroughOpener(handle, place);
}

/** Opens a file that may well not be there. */
export function openIfThere(handle: number, place: FilePlace): OpenFile | undefined {
  try {
    return openTargetFile(handle, place);
  } catch (error) {
    if (codeOf(error) === undefined) throw error;
    return undefined;
  }
}

/** Fails unless what `use` read is what ran. A file that is no regular one, or no ELF file, may come as empty. */
export function withFileThatRan<T>(wanted: FileThatRan, handle: number, use: (source: ByteSource) => T): T {
  const { bytes, size, modifiedNs } = wanted;
  if (bytes) return use(bufferSource(Buffer.from(bytes)));
  let file: OpenFile;
  try {
    file = openTargetFile(handle, wanted);
  } catch (error) {
    if (codeOf(error) === 'ENOEXEC') return use(bufferSource(Buffer.alloc(0)));
    throw new Unreadable(codeOf(error) === 'ENOENT' ? 'file_changed' : 'no_access', messageOf(error));
  }
  const check = () => {
    const stamp = file.stamp ?? stampOf(file.fd);
    if (stamp.size !== size || stamp.modifiedNs !== String(modifiedNs)) throw new Unreadable('file_changed');
  };
  try {
    // A file that a JIT compiler keeps its code in changes all the time.
    if (file.size >= 4 && file.read(0, 4).toString('latin1') !== '\x7fELF') return use(bufferSource(Buffer.alloc(0)));
    check();
    try {
      return use(file);
    } finally {
      check();
    }
  } finally {
    file.close();
  }
}
