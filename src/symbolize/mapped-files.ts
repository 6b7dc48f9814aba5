import { closeSync, openSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { descriptorSource } from '../base/byte-source.js';
import { VDSO_FILE } from '../linux/records.js';
import type { Rights } from '../linux/rights.js';
import type { FileFacts, SharedMaps } from '../linux/shared-maps.js';
import { OpenFile } from '../linux/target-files.js';
import type { FileThatRan } from '../reader/opening.js';
import type { Handles, Owner } from '../targets/handles.js';
import { type CaughtFile, catchFile, codeMappingsIn, type MappedRange } from '../targets/mappings.js';
import type { Process } from '../targets/process-table.js';
import type { Account } from './code-file.js';

/** A file that was seen, and the way to get hold of it. */
export interface MappedFile {
  facts: FileFacts;
  name: string;
  account: Account;
  debugDirs: string[];
  /** The rights of the process that runs the file. The files that it names are opened with them. */
  rights?: Rights;
  /** Its contents, where it is no file. */
  bytes?: Uint8Array;
  catch?(onStall?: () => void): Promise<CaughtFile>;
  /** What `catch` gives is another's to close. */
  isBorrowed?: boolean;
}

/** This account holds what is no target's. */
export const OURSELVES: Account & Owner = { id: 0, uid: 0 };

export function fileThatRan({ facts, bytes, rights }: MappedFile, caught: CaughtFile | undefined): FileThatRan {
  return { size: facts.size, modifiedNs: facts.modifiedNs, bytes, runBy: rights, ...caught?.place };
}

export function mappedFileInProcess(
  handles: Handles,
  process: Process,
  facts: FileFacts,
  name: string,
  range: MappedRange,
): MappedFile {
  const { verdict, rights } = process;
  return {
    facts,
    name,
    account: process,
    debugDirs: verdict.debugDirs,
    rights,
    catch: (onStall) => catchFile(handles, process, range, onStall),
  };
}

/** Gives a file of a command that the user has asked us to run. */
export function mappedFileAtPath(
  handles: Handles,
  kernel: SharedMaps,
  path: string,
  { debugDirs, rights }: Pick<MappedFile, 'debugDirs' | 'rights'>,
): MappedFile | undefined {
  const file = OpenFile.open(path);
  const facts = file && kernel.factsOfOpenFile(file);
  file?.close();
  const caught = async () => ({
    handle: await handles.open(OURSELVES, path),
    place: {},
    pathInRoot: path,
    root: await handles.open(OURSELVES, '/'),
  });
  return facts && { facts, name: basename(path), account: OURSELVES, debugDirs, rights, catch: caught };
}

/** Every 64-bit process has the same vDSO, so ours stands for all. */
export function mappedFileOfVdso(): MappedFile {
  const name = '[vdso]';
  const { start = 0, end = 0 } =
    codeMappingsIn(readFileSync('/proc/self/maps', 'utf8')).find(({ path }) => path === name) ?? {};
  const fd = openSync('/proc/self/mem', 'r');
  try {
    const bytes = descriptorSource(fd, Number.MAX_SAFE_INTEGER).read(start, end - start);
    const facts = { id: VDSO_FILE, size: bytes.length, modifiedNs: 0n, device: 0 };
    return { facts, name, account: OURSELVES, debugDirs: [], bytes };
  } finally {
    closeSync(fd);
  }
}
