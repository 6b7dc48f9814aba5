// `ProfilesDictionary` of opentelemetry/proto/profiles/v1development/profiles.proto, with the field numbers of 1.10.
import { PbfWriter } from 'pbf';
import type { LocationChains } from '../../formats/location-chains.js';
import { message, type Write } from '../../formats/protobuf.js';
import type { Aggregation } from '../../profile/aggregation.js';
import type { FrameTable } from '../../profile/frame-table.js';
import type { FrameKind } from '../../profile/frames.js';

const TABLE = { mappings: 1, locations: 2, functions: 3, links: 4, strings: 5, attributes: 6, stacks: 7 };
const MAX_TEXT_LENGTH = 4096;
/** The values of the attribute `profile.frame.type`. */
const FRAME_TYPES: Partial<Record<FrameKind, string>> = {
  kernel: 'kernel',
  java: 'jvm',
  python: 'cpython',
  javascript: 'v8js',
  ruby: 'ruby',
  php: 'php',
  dotnet: 'dotnet',
};

/** Encodes an `AnyValue`. */
export const anyValue =
  (value: string | number): Write =>
  (out) =>
    typeof value === 'string' ? out.writeStringField(1, value) : out.writeVarintField(3, value);

/** The tables of one request. Each entry is encoded when it is first asked for, and entry 0 of each is empty. */
export class Dictionary {
  private readonly out = new PbfWriter();
  private readonly indexes = new Map<number, Map<string | number, number>>();

  constructor(
    private readonly frames: FrameTable,
    private readonly chains: LocationChains,
    private readonly htlHashOf: Aggregation['htlHashOf'],
  ) {
    for (const table of Object.values(TABLE)) this.entry(table, '', () => Buffer.alloc(0));
  }

  get bytes(): number {
    return this.out.pos;
  }

  finish(): Uint8Array {
    return this.out.finish();
  }

  string(text: string): number {
    return this.entry(TABLE.strings, text, () => Buffer.from(text.slice(0, MAX_TEXT_LENGTH)));
  }

  attribute(key: string, value: string | number): number {
    return this.entry(TABLE.attributes, `${key}=${value}`, () => {
      const keyIndex = this.string(key);
      return (out) => {
        out.writeVarintField(1, keyIndex);
        message(out, 2, anyValue(value));
      };
    });
  }

  /** Takes locations of the chains, innermost first. */
  stack(chains: number[]): number {
    const locations = chains.map((id) => this.location(id));
    return this.entry(TABLE.stacks, locations.join(), () => (out) => out.writePackedVarint(1, locations));
  }

  /** `prepare` adds the entries that this one refers to, before it is begun. */
  private entry(table: number, key: string | number, prepare: () => Write | Buffer): number {
    const known = this.indexes.get(table) ?? new Map<string | number, number>();
    this.indexes.set(table, known);
    if (!known.has(key)) {
      const content = prepare();
      if (Buffer.isBuffer(content)) this.out.writeBytesField(table, content);
      else message(this.out, table, content);
      known.set(key, known.size);
    }
    return known.get(key) ?? 0;
  }

  private location(id: number): number {
    return this.entry(TABLE.locations, id, () => {
      const frameIds = this.chains.framesOf(id);
      const { kind, module = '', buildId } = this.frames.rowOf(frameIds[0]);
      const lines = frameIds.map((frameId) => [this.function(frameId), this.frames.lineOf(frameId)]);
      const [mapping, type] = [
        this.mapping(module, buildId),
        this.attribute('profile.frame.type', FRAME_TYPES[kind] ?? 'native'),
      ];
      return (out) => {
        out.writeVarintField(1, mapping);
        out.writeVarintField(2, this.frames.addressOf(frameIds[0]));
        for (const line of lines) message(out, 3, numbers(line));
        out.writePackedVarint(4, [type]);
      };
    });
  }

  private function(frameId: number): number {
    const { name, file = '', startLine = 0 } = this.frames.rowOf(frameId);
    return this.entry(TABLE.functions, `${name}\0${file}\0${startLine}`, () =>
      numbers([this.string(name), 0, this.string(file), startLine]),
    );
  }

  /** It spans all addresses, so that each is one of the file's own. */
  private mapping(module: string, buildId?: string): number {
    return this.entry(TABLE.mappings, module && `${module}\0${buildId}`, () => {
      const attributes = Object.entries({ gnu: buildId, htlhash: this.htlHashOf?.(module, buildId) }).flatMap(
        ([sort, id]) => (id ? this.attribute(`process.executable.build_id.${sort}`, id) : []),
      );
      const writeFile = numbers([0, 0, 0, this.string(module)]);
      return (out) => {
        writeFile(out);
        out.writePackedVarint(5, attributes);
      };
    });
  }
}

/** A message whose first fields are all whole numbers. */
export const numbers =
  (values: number[]): Write =>
  (out) => {
    for (const [index, value] of values.entries()) if (value !== 0) out.writeVarintField(index + 1, value);
  };
