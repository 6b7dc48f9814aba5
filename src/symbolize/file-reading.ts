import { openSync } from 'node:fs';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { SYSTEM_DEBUG_DIR } from '../binary/symbols/debug-files.js';
import type { NamedRange } from '../binary/symbols/native-code.js';
import type { EncodedTable } from '../binary/unwind/table-encoding.js';
import { O_PATH } from '../linux/target-files.js';
import { reasonOf } from '../profile/unnamed-causes.js';
import type { FileTraits } from '../reader/file-requests.js';
import type { DebugSearch, FileThatRan } from '../reader/opening.js';
import type { Asker } from '../reader/readers.js';
import type { AnswerOf } from '../reader/requests.js';
import type { Handle } from '../targets/handles.js';
import type { CaughtFile } from '../targets/mappings.js';
import type { Access } from './access.js';
import { fileThatRan, type MappedFile } from './mapped-files.js';

/** Smaller files take milliseconds. */
const LONG_FROM_BYTES = 8 << 20;
const MAX_WHOLE_BYTES = 256 << 10;

/** The questions that can be asked of one file, while it is held. Each rejects with `Unreadable`. */
export class FileReading {
  readonly file: FileThatRan;
  readonly asker: Asker;
  private whole?: AnswerOf<'whole'>;

  private constructor(
    private readonly access: Access,
    private readonly mappedFile: MappedFile,
    readonly caught: CaughtFile | undefined,
    onStall?: () => void,
  ) {
    const { facts, account } = mappedFile;
    this.file = fileThatRan(mappedFile, caught);
    this.asker = {
      uid: account.uid,
      source: `device ${facts.device}`,
      handles: caught ? [caught.handle] : [],
      pace: facts.size >= LONG_FROM_BYTES ? 'long' : undefined,
      onStall,
    };
  }

  static async begin(access: Access, mappedFile: MappedFile, onStall?: () => void): Promise<FileReading> {
    return new FileReading(access, mappedFile, await mappedFile.catch?.(onStall), onStall);
  }

  async traits(wantsTable: boolean): Promise<AnswerOf<'traits'>> {
    const file = { ...this.file, name: this.mappedFile.name, wantsTable };
    if (file.size <= MAX_WHOLE_BYTES) this.whole = await this.access.readers.ask('whole', file, this.asker);
    return this.whole?.traits ?? this.access.readers.ask('traits', file, this.asker);
  }

  /** Gives nothing if the file's unwind data is missing or unusable. */
  async table(traits: FileTraits): Promise<EncodedTable | undefined> {
    if (this.whole?.table) return this.whole.table;
    return this.cached('table', traits).catch((error: unknown) => {
      if (reasonOf(error) !== 'bad_file') throw error;
      log.warn(
        `stacks end at ${this.mappedFile.name}, whose unwind data is unusable: ${messageOf(error)}`,
        'unwind data',
      );
      return undefined;
    });
  }

  async symbols(traits: FileTraits): Promise<AnswerOf<'symbols'>> {
    return this.whole?.symbols ?? this.cached('symbols', traits);
  }

  debugFile(wantsTable: boolean): Promise<AnswerOf<'debugFile'>> {
    return this.withRoots((search, asker) => this.access.readers.ask('debugFile', { ...search, wantsTable }, asker));
  }

  lines(functions: NamedRange[]): Promise<AnswerOf<'lines'>> {
    return this.withRoots((search, asker) => this.access.readers.ask('lines', { ...search, functions }, asker));
  }

  /**
   * The kernel's facts are in the key, so a user's file can only ever fill its own entry. The hash of its bytes is there
   * too, since a read-only image may give two files the same facts. On FUSE, both are a user's own word.
   */
  private cached<Name extends 'table' | 'symbols'>(name: Name, traits: FileTraits): Promise<AnswerOf<Name>> {
    const { id, device, size, modifiedNs } = this.mappedFile.facts;
    const build = () =>
      this.access.readers.ask<'table' | 'symbols'>(name, this.file, this.asker) as Promise<AnswerOf<Name>>;
    if (size <= MAX_WHOLE_BYTES || traits.isOnFuse) return build();
    const key = [name, id, device, size, String(modifiedNs), traits.identity];
    return this.access.cache.getOrBuild(key, build);
  }

  /** Our root and the process's. Either may hang, which says nothing about the file's own mount. */
  private async withRoots<T>(
    ask: (search: FileThatRan & DebugSearch, asker: Asker) => Promise<T>,
  ): Promise<T | undefined> {
    const { caught, mappedFile, access } = this;
    if (!caught) return undefined;
    const ourRoot = access.handles.adopt(0, () => openSync('/', O_PATH));
    const roots = [ourRoot, caught.root].filter((root): root is Handle => root !== undefined);
    const debugDirs = [...new Set([...mappedFile.debugDirs, SYSTEM_DEBUG_DIR])];
    const asker = { ...this.asker, source: `root of ${mappedFile.account.id}`, handles: [caught.handle, ...roots] };
    try {
      return await ask({ ...this.file, pathInRoot: caught.pathInRoot, debugDirs, rights: mappedFile.rights }, asker);
    } finally {
      ourRoot.close();
    }
  }

  close(): void {
    if (this.mappedFile.isBorrowed) return;
    this.caught?.handle.close();
    this.caught?.root?.close();
  }
}
