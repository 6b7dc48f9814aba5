import { foldedChunks } from '../../src/formats/folded-writer.js';

export const encodeFolded = (tree, options) => Buffer.concat([...foldedChunks(tree, options)]);
