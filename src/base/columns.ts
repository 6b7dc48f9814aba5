// Numbers of one meaning compress far better side by side than in rows.
import { ByteCursor } from './byte-cursor.js';
import { ByteWriter } from './byte-writer.js';

/** Gives the columns' lengths, and then the columns. */
export function joinedColumns(columns: { bytes: Buffer }[]): Buffer {
  const lengths = new ByteWriter();
  for (const { bytes } of columns) lengths.uleb(bytes.length);
  return Buffer.concat([lengths, ...columns].map(({ bytes }) => bytes));
}

export function columnsOf(bytes: Buffer, count: number): ByteCursor[] {
  const cursor = new ByteCursor(bytes);
  return Array.from({ length: count }, () => cursor.uleb()).map(
    (length) => new ByteCursor(bytes, cursor.skip(length), cursor.position),
  );
}
