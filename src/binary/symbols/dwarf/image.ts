// What libdw is given to read. It would itself inflate every debug section, needed or not, and zstd only from 0.189.
import { readU64 } from '../../../base/byte-cursor.js';
import { FormatError } from '../../../base/errors.js';
import { decompressInto } from '../../../linux/compression.js';
import { Mapped, PROTECTION } from '../../../linux/mmap.js';
import { COMPRESSION_HEADER_BYTES, type ElfFile, isCompressed, type Section } from '../../elf/elf-file.js';

const NEEDED = /^\.debug_(info|abbrev|line|line_str|str|str_offsets|addr|ranges|rnglists)(\.dwo)?$/;
const HEADER_BYTES = 64;
const SECTION_BYTES = 64;
const [SHT_PROGBITS, SHT_STRTAB] = [1, 3];

export const neededSections = (elf: ElfFile): Section[] =>
  elf.sections.filter(({ name }) => NEEDED.test(name) && elf.section(name));

/** An ELF file in memory, with these sections alone and none compressed. */
export function assembled(elf: ElfFile, sections: Section[], maxBytes: number): Mapped {
  const names = ['', '.shstrtab', ...sections.map(({ name }) => name)];
  const text = Buffer.from(`${names.join('\0')}\0`);
  const sizes = sections.map((section) =>
    isCompressed(section) ? readU64(elf.source.read(section.offset + 8, 8)) : section.size,
  );
  const textAt = HEADER_BYTES + names.length * SECTION_BYTES;
  const padded = (bytes: number) => Math.ceil(bytes / 8) * 8;
  const total = sizes.reduce((sum, size) => sum + padded(size), textAt + padded(text.length));
  if (total > maxBytes)
    throw new FormatError(
      `its debug information takes ${total >>> 20} MB once inflated, over the limit of ${maxBytes >>> 20}`,
    );

  const image = Mapped.anonymous(total);
  try {
    const bytes = Buffer.from(image.view());
    elf.source.read(0, HEADER_BYTES).copy(bytes);
    bytes.fill(0, 32, 48).writeUInt32LE(HEADER_BYTES, 40);
    [0, SECTION_BYTES, names.length, 1].forEach((value, index) => void bytes.writeUInt16LE(value, 56 + 2 * index));
    let [at, nameAt] = [textAt, 1];
    for (const [index, size] of [text.length, ...sizes].entries()) {
      const [header, section] = [HEADER_BYTES + (index + 1) * SECTION_BYTES, sections[index - 1]];
      bytes.writeUInt32LE(nameAt, header);
      bytes.writeUInt32LE(section ? SHT_PROGBITS : SHT_STRTAB, header + 4);
      bytes.writeUIntLE(at, header + 24, 6);
      bytes.writeUIntLE(size, header + 32, 6);
      const contents = section ? elf.source.read(section.offset, section.size) : text;
      if (section && isCompressed(section))
        decompressInto(contents[0], contents.subarray(COMPRESSION_HEADER_BYTES), bytes.subarray(at, at + size));
      else contents.copy(bytes, at);
      at += padded(size);
      nameAt += names[index + 1].length + 1;
    }
    return image;
  } catch (error) {
    image.close();
    throw error;
  }
}

/** The file itself if it can be read as it is. Writing to it changes only our copy. */
export function imageOf(elf: ElfFile, fd: number, maxBytes: number): Mapped {
  if (elf.sections.some(isCompressed)) return assembled(elf, neededSections(elf), maxBytes);
  return new Mapped(fd, 0, elf.source.size, PROTECTION.readWrite, { isPrivate: true });
}
