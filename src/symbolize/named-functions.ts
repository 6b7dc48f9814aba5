import { Batches, type Pending } from '../base/pending.js';
import type { FileSymbols } from '../binary/symbols/file-symbols.js';
import type { CodeRange } from '../binary/symbols/native-code.js';
import { quickName } from '../binary/symbols/readable-name.js';
import { type FunctionRow, unnamedName } from '../profile/frames.js';
import { Frame } from '../profile/sample.js';
import type { UnnamedCause } from '../profile/unnamed-causes.js';
import type { Access } from './access.js';
import type { CodeFile } from './code-file.js';

/** A large program shows functions that it has not shown before for days, and most of them only once. */
const MAX_UNMET_DRAINS = 64;
const SWEEP_EVERY_DRAINS = 8;

export function rowIn(
  { name: fileName, origin, traits }: CodeFile,
  kind: FunctionRow['kind'],
  name: string,
): FunctionRow {
  return {
    kind,
    name,
    module: origin?.path ?? fileName,
    buildId: traits?.buildId,
    isRuntime: traits?.runtime !== undefined,
  };
}

export const unnamedFrame = (file: CodeFile, start: number, cause: UnnamedCause): Frame =>
  new Frame(rowIn(file, 'unnamed', unnamedName(file.label, start)), cause);

interface NamedFunction {
  frame: Frame;
  /** Absent where it has no name. */
  range?: CodeRange;
}

/** The functions of one file that have been named lately. */
export class NamedFunctions {
  private readonly byRun = new Map<number, NamedFunction & { metInDrain: number }>();
  private drain = 0;
  /** For names that may take long to demangle. */
  private readonly demangling: Batches<number, { run: number; symbol: string; isStub: boolean }>;

  constructor(
    private readonly file: CodeFile,
    private readonly symbols: FileSymbols,
    readers: Pick<Access['readers'], 'ask'>,
  ) {
    this.demangling = new Batches(async (wanted, onStall) => {
      const mangled = wanted.map(({ symbol }) => symbol);
      const asker = { uid: file.payer.uid, source: `names of ${file.name}`, onStall };
      const names = await readers.ask('demangle', { symbols: mangled }, asker).catch(() => mangled);
      for (const [index, { run, isStub }] of wanted.entries()) this.name(run, names[index], isStub);
    });
  }

  get size(): number {
    return this.byRun.size;
  }

  functionAt(offset: number): NamedFunction | Pending {
    const run = this.symbols.runAt(offset);
    const known = this.byRun.get(run);
    if (known) known.metInDrain = this.drain;
    return known ?? this.lookUp(run) ?? { frame: unnamedFrame(this.file, this.symbols.addressOf(offset), 'no_symbol') };
  }

  endDrain(): void {
    this.symbols.rest();
    if (++this.drain % SWEEP_EVERY_DRAINS !== 0) return;
    for (const [run, { metInDrain }] of this.byRun) {
      if (this.drain - metInDrain > MAX_UNMET_DRAINS) this.byRun.delete(run);
    }
  }

  /** Nothing between functions. */
  private lookUp(run: number): NamedFunction | Pending | undefined {
    const found = this.symbols.nameOf(run);
    if (!found) return undefined;
    if ('address' in found) return this.keep(run, { frame: unnamedFrame(this.file, found.address, 'no_symbol') });
    if ('plain' in found) return this.name(run, found.plain, false);
    const name = quickName(found.symbol);
    return name === undefined ? this.demangling.add(run, { run, ...found }) : this.name(run, name, found.isStub);
  }

  private name(run: number, name: string, isStub: boolean): NamedFunction {
    const frame = new Frame(rowIn(this.file, 'native', isStub ? `${name}@plt` : name));
    return this.keep(run, { frame, range: isStub ? undefined : this.symbols.rangeOf(run) });
  }

  private keep(run: number, { frame, range }: NamedFunction): NamedFunction {
    const named = { frame, range, metInDrain: this.drain };
    this.byRun.set(run, named);
    return named;
  }
}
