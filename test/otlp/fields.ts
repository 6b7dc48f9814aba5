// Reads OTLP's protobuf by field numbers.
import { PbfReader } from 'pbf';

/** Each field's values, by its number. */
export function fieldsOf(bytes = []) {
  const read = (number, fields, reader) => {
    const value = { 0: () => reader.readVarint(), 1: () => reader.readFixed64(), 2: () => reader.readBytes() }[
      reader.type
    ]();
    fields[number] ??= [];
    fields[number].push(value);
  };
  return new PbfReader(Buffer.from(bytes)).readFields(read, {});
}
export const text = (bytes) => String(Buffer.from(bytes));

export function varints(bytes = []) {
  const [reader, values] = [new PbfReader(Buffer.from(bytes)), []];
  while (reader.pos < reader.length) values.push(reader.readVarint());
  return values;
}

export function attributesOf(resource) {
  const pairs = fieldsOf(resource)[1]
    .map(fieldsOf)
    .map(({ 1: [key], 2: [value] }) => [text(key), fieldsOf(value)]);
  return Object.fromEntries(pairs.map(([key, value]) => [key, value[3]?.[0] ?? text(value[1][0])]));
}
