import { Batches, type Pending } from '../../base/pending.js';
import { Uint32Map } from '../../base/uint32-map.js';
import { frameName } from '../../profile/frames.js';
import { Frame } from '../../profile/sample.js';
import type { UnnamedCause } from '../../profile/unnamed-causes.js';
import type { Readers } from '../../reader/readers.js';
import type { FileSymbols } from '../../symbols/file-symbols.js';
import { quickName } from '../../symbols/readable-name.js';
import type { CodeFile } from '../code/code-file.js';

export function unnamedFrame({ label, traits }: CodeFile, address: number, cause: UnnamedCause): Frame {
  const buildId = traits?.buildId;
  return new Frame(frameName(`${label}+0x${address.toString(16)}`), cause, buildId ? { label, buildId } : undefined);
}

/** The offsets named in one file. All those in a function share one frame. */
class NamedOffsets {
  private readonly frames: Frame[] = [];
  private readonly byOffset = new Uint32Map();
  private readonly byRun = new Map<number, number>();
  /** For names that may take long to demangle. */
  private readonly demangling: Batches<number, { run: number; symbol: string; isStub: boolean }>;

  constructor(
    private readonly file: CodeFile,
    private readonly symbols: FileSymbols,
    readers: Pick<Readers, 'ask'>,
  ) {
    this.demangling = new Batches(async (wanted, onStall) => {
      const mangled = wanted.map(({ symbol }) => symbol);
      const asker = { uid: file.payer.uid, source: `names of ${file.name}`, onStall };
      const names = await readers.ask('demangle', { symbols: mangled }, asker).catch(() => mangled);
      for (const [index, { run, isStub }] of wanted.entries()) this.name(run, names[index], isStub);
    });
  }

  get size(): number {
    return this.byOffset.size;
  }

  frameAt(offset: number): Frame | Pending {
    const known = this.byOffset.get(offset);
    if (known !== 0) return this.frames[known - 1];
    const run = this.symbols.runAt(offset);
    const found = this.byRun.get(run) ?? this.lookUp(run, offset);
    if (typeof found !== 'number') return found;
    this.byOffset.set(offset, found);
    return this.frames[found - 1];
  }

  /** Returns the frame's place, from 1. */
  private lookUp(run: number, offset: number): number | Pending {
    const found = this.symbols.nameOf(run);
    if (!found) return this.frames.push(unnamedFrame(this.file, this.symbols.addressOf(offset), 'no_symbol'));
    if ('address' in found) return this.keep(run, unnamedFrame(this.file, found.address, 'no_symbol'));
    if ('plain' in found) return this.name(run, found.plain, false);
    const name = quickName(found.symbol);
    return name === undefined ? this.demangling.add(run, { run, ...found }) : this.name(run, name, found.isStub);
  }

  private name(run: number, name: string, isStub: boolean): number {
    return this.keep(run, new Frame(frameName(isStub ? `${name}@plt` : name)));
  }

  private keep(run: number, frame: Frame): number {
    this.byRun.set(run, this.frames.push(frame));
    return this.frames.length;
  }
}

/** Names the frames that are in files. Each distinct offset is looked up once. */
export class FileFrames {
  private readonly named = new Map<CodeFile, NamedOffsets>();

  /** Past `maxOffsets`, they are all looked up afresh. */
  constructor(
    private readonly readers: Pick<Readers, 'ask'>,
    private readonly maxOffsets: number,
  ) {}

  frameAt(file: CodeFile, offset: number): Frame | Pending {
    const { reading, symbols } = file;
    if (reading && !reading.pending.isOver) return reading.pending;
    if (!symbols) return unnamedFrame(file, offset, file.cause);
    let named = this.named.get(file);
    if (!named) {
      named = new NamedOffsets(file, symbols, this.readers);
      this.named.set(file, named);
    }
    return named.frameAt(offset);
  }

  /** The best that can be said of an offset whose frame is still pending. */
  frameForNow(file: CodeFile, offset: number): Frame {
    const found = file.symbols?.nameOf(file.symbols.runAt(offset));
    if (found && !('address' in found))
      return new Frame(frameName('plain' in found ? found.plain : (quickName(found.symbol) ?? found.symbol)));
    return unnamedFrame(file, found?.address ?? offset, file.symbols ? 'not_read_yet' : file.cause);
  }

  endDrain(): void {
    for (const file of this.named.keys()) file.symbols?.rest();
    if ([...this.named.values()].reduce((sum, { size }) => sum + size, 0) > this.maxOffsets) this.named.clear();
  }

  forget(file: CodeFile): void {
    this.named.delete(file);
  }
}
