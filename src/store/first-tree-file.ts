import { createHash } from 'node:crypto';
import { FormatError } from '../base/errors.js';
import type { CallTree } from '../profile/call-tree.js';
import { PackedTree } from './packed/packed-tree.js';
import { gunzipStored } from './stored-file.js';
import type { Stacks } from './tree-file.js';

/** In version 1 the file is one packed tree, after the hash of the folded text's file. */
export function readFirstTreeFile(file: Buffer, stacks: Buffer, tree: CallTree, events: number): Stacks {
  const header = Buffer.from(`SPTREE 1 ${createHash('sha256').update(stacks).digest('hex')}\n`);
  if (!header.equals(file.subarray(0, header.length))) throw new FormatError('it was not made from these stacks');
  new PackedTree(gunzipStored(file.subarray(header.length))).addTo(tree, { events });
  return { tree };
}
