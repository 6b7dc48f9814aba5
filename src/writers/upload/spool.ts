import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { codeOf, FormatError, messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { ReusedBuffer } from '../../base/reused-buffer.js';
import type { Aggregation } from '../../profile/aggregation.js';
import { KIND_NAMES } from '../../profile/kinds.js';
import { inBlocks, TEMPORARY_NAME } from '../../store/atomic-file.js';
import { isCommitted } from '../commit.js';
import type { Recipient, Upload } from './protocol.js';
import { SpoolFolder } from './spool-folder.js';

export interface SpoolEntry {
  file: string;
  readonly createdMs: number;
  /** The file's size, rounded up to whole disk blocks. */
  readonly bytes: number;
  /** The file's contents, while the disk has not taken them. */
  held?: Buffer;
}

/** A file is one line of this as JSON, then the body. */
interface Header {
  version: number;
  query: string;
  /** Version 1 did not record it. */
  recipient?: Recipient;
  gzip: boolean;
  bytes: number;
}

const VERSION = 2;
const FILE_NAME = /^(\d{15})-\d{9}\.upload$/;
/** An upload has this name until its aggregation is in the store. It gives the later name, the kind and the aggregation's end. */
const STAGED_NAME = /^(\d{15}-\d{9}\.upload)\.(\w+)-(\d+)\.staged$/;
/** A smaller body takes one block of the disk anyway. */
const MIN_COMPRESSED_BYTES = 4096;
const MAX_BODY_BYTES = 4 << 20;
/** An outage must leave room for the store, which is on the same volume. */
const MAX_VOLUME_SHARE = 1 / 4;
/** Each costs about 200 bytes of memory. */
const MAX_ENTRIES = 50_000;
/** While the disk is full, read-only or hung, uploads of this size in all are kept in memory. */
const MAX_HELD_BYTES = 8 << 20;

/** Small uploads cost more in waiting for the disk and the server than in work, so this many are handled together. */
export const BATCH_SIZE = 16;
export const SMALL_BYTES = 64 << 10;

/** Uploads that wait for the server, one file each. When it is full, the oldest make room. */
export class Spool {
  bytes = 0;
  /** These are on their way to the server, so they must not make room: they would count as both dropped and accepted. */
  sending: SpoolEntry[] = [];
  /** These were made for another tenant. They are not sent, and stay until the settings return or room is needed. */
  readonly setAside = new Set<SpoolEntry>();
  private readonly entries = new Set<SpoolEntry>();
  private readonly staged: SpoolEntry[] = [];
  private readonly files: SpoolFolder;
  private heldBytes = 0;
  private limitBytes: number;
  private sequence = 0;
  private isLoaded = false;

  constructor(
    readonly folder: string,
    readonly maxBytes: number,
    private readonly onOverflow: () => void,
  ) {
    this.files = new SpoolFolder(folder);
    this.limitBytes = maxBytes;
  }

  get length(): number {
    return this.entries.size;
  }

  /** A large host's aggregation, as plain text, can be more than the spool holds. */
  get isCrowded(): boolean {
    const bytes = this.staged.reduce((sum, entry) => sum + entry.bytes, this.bytes);
    return bytes > this.limitBytes / 2 || this.heldBytes > MAX_HELD_BYTES / 2;
  }

  /** The uploads that would not outlive this process. */
  get heldInMemory(): number {
    return [...this.entries].filter(({ held }) => held).length;
  }

  /** The next to send: one large upload, or at most `count` small ones. None that is on a hung disk. */
  next(count: number): SpoolEntry[] {
    const batch: SpoolEntry[] = [];
    for (const entry of this.entries) {
      if (this.setAside.has(entry) || (this.files.isHung && !entry.held)) continue;
      if (entry.bytes > SMALL_BYTES) return batch.length > 0 ? batch : [entry];
      if (batch.push(entry) === count) break;
    }
    return batch;
  }

  /** Takes over what an earlier run left, once. Files with other names are not ours, and stay. */
  async load(): Promise<void> {
    if (this.isLoaded) return;
    this.isLoaded = true;
    this.limitBytes = Math.min(this.maxBytes, MAX_VOLUME_SHARE * (await this.files.volumeBytes()));
    try {
      for (const found of (await this.files.list()).sort()) {
        if (TEMPORARY_NAME.test(found)) await this.files.delete(found);
        const file = await this.settled(found);
        const name = FILE_NAME.exec(file);
        if (!name) continue;
        await this.admit({ file, createdMs: Number(name[1]), bytes: inBlocks(await this.files.sizeOf(file)) });
      }
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') log.warn(`cannot read the upload spool in ${this.folder}: ${messageOf(error)}`);
    }
  }

  /** Writes uploads, which are not sent before `commit`. `compress` is worth its CPU only if they will wait, or room is short. */
  async stage(uploads: Upload[], { kind, span }: Aggregation, recipient: Recipient, compress: boolean): Promise<void> {
    const ending = `.${kind}-${Math.floor(span.untilMs)}.staged`;
    for (const entry of await Promise.all(
      uploads.map((upload) => this.entryFor(upload, ending, recipient, compress)),
    )) {
      if (entry) this.staged.push(entry);
      else this.onOverflow();
    }
  }

  /** Lets the staged uploads be sent. */
  async commit(): Promise<void> {
    for (const entry of this.staged.splice(0)) {
      const file = entry.file.replace(STAGED_NAME, '$1');
      try {
        if (!entry.held) await this.files.rename(entry.file, file);
        entry.file = file;
      } catch {
        // An upload that cannot be renamed is sent from where it is.
      }
      await this.admit(entry);
    }
  }

  async read(entry: SpoolEntry, into: ReusedBuffer = new ReusedBuffer()): Promise<Upload & Pick<Header, 'recipient'>> {
    const bytes = entry.held ?? (await this.files.read(entry.file, into, Math.min(entry.bytes, 2 * MAX_BODY_BYTES)));
    const end = bytes.indexOf('\n');
    const header = JSON.parse(bytes.toString('utf8', 0, end)) as Header;
    if (!(header.version <= VERSION)) throw new FormatError(`it has format version ${header.version}, not ${VERSION}`);
    const stored = bytes.subarray(end + 1);
    const body = header.gzip ? await promisify(gunzip)(stored, { maxOutputLength: MAX_BODY_BYTES }) : stored;
    if (body.length !== header.bytes) throw new FormatError('it is cut short');
    return { query: header.query, body, recipient: header.recipient };
  }

  /** Lets the others go first. */
  moveToEnd(entry: SpoolEntry): void {
    if (this.entries.delete(entry)) this.entries.add(entry);
  }

  async remove(entry: SpoolEntry): Promise<void> {
    if (!this.entries.delete(entry)) return;
    this.setAside.delete(entry);
    this.bytes -= entry.bytes;
    if (entry.held) this.heldBytes -= entry.bytes;
    else await this.files.delete(entry.file);
  }

  /** Commits or deletes an upload that a kill has left staged. Gives the name that the file then has, or had. */
  private async settled(file: string): Promise<string> {
    const [, committed, kindName, untilMs] = STAGED_NAME.exec(file) ?? [];
    const kind = KIND_NAMES.find((name) => name === kindName);
    if (!kind) return file;
    const isKept = await isCommitted(dirname(this.folder), kind, Number(untilMs));
    await (isKept ? this.files.rename(file, committed) : this.files.delete(file));
    return isKept ? committed : file;
  }

  /** Gives nothing if neither the disk nor memory has room. */
  private async entryFor(
    { query, body }: Upload,
    ending: string,
    recipient: Recipient,
    compress: boolean,
  ): Promise<SpoolEntry | undefined> {
    const createdMs = Date.now();
    const file = `${String(createdMs).padStart(15, '0')}-${String(this.sequence++ % 1e9).padStart(9, '0')}.upload${ending}`;
    const header: Header = {
      version: VERSION,
      query,
      recipient,
      gzip: compress && body.length > MIN_COMPRESSED_BYTES,
      bytes: body.length,
    };
    const stored = header.gzip ? await promisify(gzip)(body, { level: 1 }) : body;
    const chunks = [Buffer.from(`${JSON.stringify(header)}\n`), stored];
    const entry: SpoolEntry = { file, createdMs, bytes: inBlocks(chunks[0].length + stored.length) };
    try {
      await this.files.write(file, entry.bytes <= SMALL_BYTES ? [Buffer.concat(chunks)] : chunks);
      log.recovered(`the upload spool in ${this.folder} is writable again`, 'spool');
    } catch (error) {
      log.warn(`cannot write to the upload spool, so uploads wait in memory: ${messageOf(error)}`, 'spool');
      if (this.heldBytes + entry.bytes > MAX_HELD_BYTES) return undefined;
      entry.held = Buffer.concat(chunks);
      this.heldBytes += entry.bytes;
    }
    return entry;
  }

  private async admit(entry: SpoolEntry): Promise<void> {
    this.entries.add(entry);
    this.bytes += entry.bytes;
    for (const oldest of this.entries) {
      if (oldest === entry || (this.bytes <= this.limitBytes && this.length <= MAX_ENTRIES)) break;
      if (this.sending.includes(oldest)) continue;
      this.onOverflow();
      await this.remove(oldest);
    }
  }
}
