import { ascendingOrder, reordered } from '../../base/ascending-order.js';
import { ByteCursor, readI32 } from '../../base/byte-cursor.js';
import { FormatError } from '../../base/errors.js';
import { grown } from '../../base/typed-arrays.js';
import { type ElfFile, MAX_SECTION_BYTES } from './elf-file.js';

// The format is in the Linux Standard Base, "Exception Frames", and in DWARF 5, section 6.4.
const PT_GNU_EH_FRAME = 0x6474e550;
const DW_EH_PE_ABSPTR = 0x00;
const DW_EH_PE_PCREL = 0x10;
const DW_EH_PE_FORMAT = 0x0f;
const DW_EH_PE_BASE = 0x70;
const DEBUG_FRAME_CIE_ID = 0xffffffff;

const MAX_CIES = 65_536;
const MAX_CIE_BYTES = 256;
const MAX_FDES = 4_000_000;

/** A Common Information Entry: what a group of functions shares. */
export interface Cie {
  codeAlignment: number;
  dataAlignment: number;
  returnColumn: number;
  pointerEncoding: number;
  hasAugmentationData: boolean;
  isSignalFrame: boolean;
  instructionsStart: number;
  instructionsEnd: number;
}

/** A Frame Description Entry: one function's addresses, and the instructions that describe its frame. */
export interface Fde {
  cie: Cie;
  start: number;
  end: number;
  instructions: ByteCursor;
}

/** Functions ascending by file offset, with the position of each one's FDE in the section. */
export interface FdeIndex {
  starts: Uint32Array;
  sizes: Uint32Array;
  positions: Uint32Array;
}

function readEncoded(cursor: ByteCursor, encoding: number, sectionAddress: number): number {
  const base = encoding & DW_EH_PE_BASE;
  if (base !== 0 && base !== DW_EH_PE_PCREL) throw new FormatError(`unknown pointer encoding ${encoding}`);
  const origin = base === 0 ? 0 : sectionAddress + cursor.position;
  switch (encoding & DW_EH_PE_FORMAT) {
    case 0x0:
    case 0x4:
      return origin + cursor.u64();
    case 0x1:
      return origin + cursor.uleb();
    case 0x2:
      return origin + cursor.u16();
    case 0x3:
      return origin + cursor.u32();
    case 0x9:
      return origin + cursor.sleb();
    case 0xa:
      return origin + cursor.i16();
    case 0xb:
      return origin + cursor.i32();
    case 0xc:
      return origin + cursor.i64();
    default:
      throw new FormatError(`unknown pointer encoding ${encoding}`);
  }
}

/** The records of an `.eh_frame` or a `.debug_frame`. */
export class FrameSection {
  private readonly cies = new Map<number, Cie>();

  private constructor(
    private readonly bytes: Buffer,
    private readonly address: number,
    private readonly kind: 'eh' | 'debug' | 'eh of unknown length',
    private readonly is32Bit: boolean,
  ) {}

  static ehFrameOf(elf: ElfFile): FrameSection | undefined {
    const section = elf.section('.eh_frame');
    if (section) return new FrameSection(elf.contentsOf(section), section.address, 'eh', elf.is32Bit);
    const header = elf.segments.find(({ type }) => type === PT_GNU_EH_FRAME);
    if (!header || header.fileSize < 8) return undefined;
    const cursor = new ByteCursor(elf.source.read(header.offset, Math.min(header.fileSize, 16)), 4);
    const address = readEncoded(cursor, cursor.bytes[1], header.address);
    return new FrameSection(elf.bytesAt(address, MAX_SECTION_BYTES), address, 'eh of unknown length', elf.is32Bit);
  }

  static debugFrameOf(elf: ElfFile): FrameSection | undefined {
    const section = elf.section('.debug_frame');
    return section && new FrameSection(elf.contentsOf(section), 0, 'debug', elf.is32Bit);
  }

  /** The functions that lie in the code of `elf`. A linker leaves those it discarded at address 0. */
  index(elf: ElfFile): FdeIndex {
    const segments = elf.codeSegments;
    let starts = new Uint32Array(256);
    let sizes = new Uint32Array(256);
    let positions = new Uint32Array(256);
    let count = 0;
    this.forEachFde(({ start, end }, position) => {
      const segment = segments.find(({ address, fileSize }) => start >= address && end <= address + fileSize);
      if (!segment || start === 0 || end <= start || end - segment.address + segment.offset >= 2 ** 32) return;
      if (count === starts.length) [starts, sizes, positions] = [grown(starts), grown(sizes), grown(positions)];
      starts[count] = start - segment.address + segment.offset;
      sizes[count] = end - start;
      positions[count++] = position;
    });
    const order = ascendingOrder(starts.subarray(0, count));
    return { starts: reordered(starts, order), sizes: reordered(sizes, order), positions: reordered(positions, order) };
  }

  /** The FDE at a position that `index` gave. */
  fdeAt(position: number): Fde {
    const cursor = this.recordAt(position);
    const pointer = cursor.u32();
    const cie = this.cieAt(this.kind === 'debug' ? pointer : position + 4 - pointer);
    const start = this.pointer(cursor, cie);
    const end = start + readEncoded(cursor, cie.pointerEncoding & DW_EH_PE_FORMAT, 0);
    if (cie.hasAugmentationData) cursor.skip(cursor.uleb());
    return { cie, start, end, instructions: cursor };
  }

  pointer(cursor: ByteCursor, cie: Cie): number {
    return readEncoded(cursor, cie.pointerEncoding, this.address);
  }

  private forEachFde(visit: (fde: Fde, position: number) => void): void {
    const cieId = this.kind === 'debug' ? DEBUG_FRAME_CIE_ID : 0;
    let count = 0;
    try {
      for (let position = 0; position + 8 <= this.bytes.length; ) {
        const length = readI32(this.bytes, position) >>> 0;
        if (length === 0 && this.kind === 'eh of unknown length') return;
        if (++count > MAX_FDES) throw new FormatError(`unwind records are over the limit of ${MAX_FDES}`);
        if (length > 0 && readI32(this.bytes, position + 4) >>> 0 !== cieId) visit(this.fdeAt(position), position);
        position += 4 + length;
      }
    } catch (error) {
      // Not every linker ends the records with a zero, so other data may follow the last.
      if (!(error instanceof FormatError && this.kind === 'eh of unknown length')) throw error;
    }
  }

  private recordAt(position: number): ByteCursor {
    if (position < 0) throw new FormatError('an unwind record points before its section');
    const cursor = new ByteCursor(this.bytes, position);
    const length = cursor.u32();
    if (cursor.position + length > cursor.end) throw new FormatError(`the unwind record at ${position} is cut short`);
    cursor.end = cursor.position + length;
    return cursor;
  }

  private cieAt(position: number): Cie {
    let cie = this.cies.get(position);
    if (!cie) {
      if (this.cies.size >= MAX_CIES) throw new FormatError(`CIEs are over the limit of ${MAX_CIES}`);
      cie = this.readCie(this.recordAt(position));
      this.cies.set(position, cie);
    }
    return cie;
  }

  private readCie(cursor: ByteCursor): Cie {
    if (cursor.end - cursor.position > MAX_CIE_BYTES) throw new FormatError(`a CIE is over ${MAX_CIE_BYTES} bytes`);
    const isCie = cursor.u32() === (this.kind === 'debug' ? DEBUG_FRAME_CIE_ID : 0);
    const version = cursor.u8();
    if (!isCie || ![1, 3, 4].includes(version)) throw new FormatError('an unwind record points to no known CIE');
    let augmentation = '';
    for (let byte = cursor.u8(); byte !== 0; byte = cursor.u8()) augmentation += String.fromCharCode(byte);
    if (!/^(z[LPRSBG]*)?$/.test(augmentation)) throw new FormatError('a CIE has an unknown augmentation');
    if (version === 4) cursor.skip(2);
    const codeAlignment = cursor.uleb();
    const dataAlignment = cursor.sleb();
    const returnColumn = version === 1 ? cursor.u8() : cursor.uleb();
    // A plain pointer of 32-bit code is an unsigned number of four bytes.
    const sized = (encoding: number) => (this.is32Bit && (encoding & DW_EH_PE_FORMAT) === 0 ? encoding | 3 : encoding);
    let pointerEncoding = sized(DW_EH_PE_ABSPTR);
    if (augmentation) {
      const data = new ByteCursor(this.bytes, cursor.skip(cursor.uleb()), cursor.position);
      for (const letter of augmentation) {
        if (letter === 'R') pointerEncoding = sized(data.u8());
        else if (letter === 'L') data.u8();
        else if (letter === 'P') readEncoded(data, sized(data.u8()) & DW_EH_PE_FORMAT, 0);
      }
    }
    return {
      codeAlignment,
      dataAlignment,
      returnColumn,
      pointerEncoding,
      hasAugmentationData: augmentation !== '',
      isSignalFrame: augmentation.includes('S'),
      instructionsStart: cursor.position,
      instructionsEnd: cursor.end,
    };
  }
}
