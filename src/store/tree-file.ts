// A closed window's stacks again, as a packed tree. It only saves time: the folded text stays the record, and is read
// whenever this file is missing, damaged, of another version, or was made from other bytes.
import { createHash } from 'node:crypto';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { PackedTree, packTree } from '../formats/packed-tree.js';
import type { CallTree } from '../profile/call-tree.js';
import { writeAtomically } from './atomic-file.js';
import { STORE_VERSION } from './records.js';
import { gunzipStored, readStored } from './stored-file.js';

function headerFor(stacks: Buffer): Buffer {
  return Buffer.from(`SPTREE ${STORE_VERSION} ${createHash('sha256').update(stacks).digest('hex')}\n`);
}

/** `stacks` is the content of the window's `.folded.gz`. A window can do without the file, so a failure is let pass. */
export async function writeTreeFile(path: string, stacks: Buffer, tree: CallTree): Promise<void> {
  const packed = await promisify(gzip)(packTree(tree), { level: 1, chunkSize: 256 * 1024 });
  await writeAtomically(path, [headerFor(stacks), packed], { durable: false }).catch((error: unknown) =>
    log.debug(`cannot write ${path}: ${messageOf(error)}`),
  );
}

/** Nothing if the file cannot stand in for these stacks. */
export function readTreeFile(path: string, stacks: Buffer): PackedTree | undefined {
  try {
    const [bytes, header] = [readStored(path), headerFor(stacks)];
    if (!header.equals(bytes.subarray(0, header.length))) return undefined;
    return new PackedTree(gunzipStored(bytes.subarray(header.length)));
  } catch (error) {
    log.debug(`cannot use ${path}: ${messageOf(error)}`);
    return undefined;
  }
}
