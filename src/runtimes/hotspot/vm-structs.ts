import { readU64 } from '../../base/byte-cursor.js';
import { type ByteSource, PagedSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';
import { SMALLEST_PAGE_BYTES, textAt } from '../target-data.js';

// libjvm.so describes its own structures for debuggers: OpenJDK's src/hotspot/share/runtime/vmStructs.cpp.
const STRUCT_COLUMNS = ['TypeName', 'FieldName', 'IsStatic', 'Offset', 'Address'];
const TYPE_COLUMNS = ['TypeName', 'Size'];
const symbolsOf = (table: string, columns: string[]): string[] => [
  `gHotSpotVM${table}s`,
  `gHotSpotVM${table}EntryArrayStride`,
  ...columns.map((column) => `gHotSpotVM${table}Entry${column}Offset`),
];
export const VM_STRUCTS_SYMBOLS = [...symbolsOf('Struct', STRUCT_COLUMNS), ...symbolsOf('Type', TYPE_COLUMNS)];

const MAX_ENTRIES = 8192;
const MAX_ENTRY_BYTES = 256;

export const wordAt = (memory: ByteSource, address: number): number => readU64(memory.read(address, 8), 0);

/** A table's rows, up to the one with no type name. Undefined until the library's initializers have run. */
function readTable(memory: ByteSource, [table, ...shape]: number[]): number[][] | undefined {
  const start = wordAt(memory, table);
  const [stride, ...columns] = shape.map((address) => wordAt(memory, address));
  if (start === 0 || stride === 0) return undefined;
  if (stride > MAX_ENTRY_BYTES || columns.some((column) => column + 8 > stride)) {
    throw new FormatError('its table of structures has an unknown shape');
  }
  const rows: number[][] = [];
  while (rows.length < MAX_ENTRIES) {
    const entry = memory.read(start + rows.length * stride, stride);
    if (readU64(entry, columns[0]) === 0) return rows.length > 0 ? rows : undefined;
    rows.push(columns.map((column) => readU64(entry, column)));
  }
  throw new FormatError(`its table of structures has over ${MAX_ENTRIES} entries`);
}

/** `Type::field` gives a field's offset or a static field's address, and `Type` gives the type's size. */
export type VmStructs = Map<string, number>;

/** `addressOf` gives where each of `VM_STRUCTS_SYMBOLS` is in the process. Early in the JVM's start, this gives nothing. */
export function readVmStructs(source: ByteSource, addressOf: (symbol: string) => number): VmStructs | undefined {
  // The tables and their texts are thousands of short reads from a few dozen pages.
  const memory = new PagedSource(source, SMALLEST_PAGE_BYTES);
  const fields = readTable(memory, symbolsOf('Struct', STRUCT_COLUMNS).map(addressOf));
  const types = fields && readTable(memory, symbolsOf('Type', TYPE_COLUMNS).map(addressOf));
  if (!fields || !types) return undefined;
  const texts = new Map<number, string>();
  const text = (address: number): string => {
    if (!texts.has(address)) texts.set(address, textAt(memory, address));
    return texts.get(address) ?? '';
  };
  const structs: VmStructs = new Map(types.map(([type, size]) => [text(type), size]));
  for (const [type, field, isStatic, offset, address] of fields) {
    structs.set(`${text(type)}::${text(field)}`, isStatic % 2 ** 32 ? address : offset);
  }
  return structs;
}
