// Keeps unwind tables and symbols from one run to the next. Nothing depends on it: whatever fails here is built again.

import { createHash } from 'node:crypto';
import { constants, readFileSync, type Stats } from 'node:fs';
import { type FileHandle, lstat, mkdir, readdir, rm, stat, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { crc32 } from 'node:zlib';
import pLimit from 'p-limit';
import { LATE, withDeadline } from '../base/deadline.js';
import { codeOf, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { packageFile } from '../base/package-files.js';
import { withFile } from '../base/spawn-gate.js';
import { inBlocks, spaceOf, TEMPORARY_NAME, writeAtomically } from '../store/atomic-file.js';

/** An entry is this line, a CRC-32 of its name and its body, and then the body in V8's serialization. */
const HEADER = Buffer.from('stackprobe cache 1\n');
const BODY_AT = HEADER.length + 4;
const ENTRY_NAME = /^[0-9a-f]{64}$/;
/** A disk that takes longer is passed over until it answers. */
const TIMEOUT_MS = 2000;
const MAX_FREE_SPACE_SHARE = 1 / 10;
/** Pruning leaves this share of the cap free, so that the folder is not listed for each entry. */
const SLACK_SHARE = 1 / 8;
const GROUP_OR_OTHERS_WRITE = 0o022;

const isOursAlone = ({ uid, mode }: Stats): boolean => uid === process.geteuid?.() && !(mode & GROUP_OR_OTHERS_WRITE);

const checksumOf = (name: string, body: Buffer): number => crc32(body, crc32(name));

export class DiskCache {
  /** A hung disk holds one of libuv's threads at most. */
  private readonly inTurn = pLimit(1);
  private isHung = false;
  private folder = '';
  private maxBytes = 0;
  /** What may be written before the folder is listed again. */
  private roomBytes = 0;
  private producer?: string;

  /** A cap of 0 turns the cache off. */
  configure(folder: string, maxBytes: number): void {
    [this.folder, this.maxBytes, this.roomBytes] = [folder, maxBytes, 0];
  }

  /** Gives what is kept under a key, or else builds it and keeps that. */
  async getOrBuild<T>(key: unknown[], build: () => Promise<T>): Promise<T> {
    if (this.maxBytes === 0) return build();
    // Another build of the reader may give other answers, and another V8 may serialize them otherwise.
    this.producer ??= `${crc32(readFileSync(packageFile('dist/jobs/reader.js')))} ${process.versions.v8}`;
    const name = createHash('sha256')
      .update(JSON.stringify([this.producer, ...key]))
      .digest('hex');
    const kept = await this.attempt(() => this.read(name));
    if (kept) return kept.value as T;
    const value = await build();
    void this.attempt(() => this.write(name, serialize(value)));
    return value;
  }

  /** Resolves when the entries so far are written, or the disk is too slow. */
  async flush(): Promise<void> {
    await this.attempt(async () => {});
  }

  private async attempt<T>(work: () => Promise<T>): Promise<T | undefined> {
    if (this.isHung) return undefined;
    const done = this.inTurn(work).catch((error: unknown) => {
      log.debug(`cannot use the cache in ${this.folder}: ${messageOf(error)}`);
      return undefined;
    });
    const result = await withDeadline(done, TIMEOUT_MS);
    if (result !== LATE) return result;
    this.isHung = true;
    void done.then(() => {
      this.isHung = false;
    });
    return undefined;
  }

  /** Another user who can write to the folder could give one entry another's name, which the checksum catches. */
  private read(name: string): Promise<{ value: unknown } | undefined> {
    const readEntry = async (file: FileHandle) => {
      const stats = await file.stat();
      if (!stats.isFile() || !isOursAlone(stats) || stats.size > this.maxBytes) throw new Error(`${name} is not ours`);
      const bytes = await file.readFile();
      const body = bytes.subarray(BODY_AT);
      const hasHeader = body.length > 0 && bytes.subarray(0, HEADER.length).equals(HEADER);
      if (!hasHeader || bytes.readUInt32LE(HEADER.length) !== checksumOf(name, body))
        throw new Error(`${name} is damaged`);
      // Pruning goes by this time. A folder that cannot be written still serves.
      await file.utimes(new Date(), new Date()).catch(() => {});
      return { value: deserialize(body) as unknown };
    };
    const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
    return withFile(join(this.folder, name), flags, readEntry).catch((error: unknown) =>
      codeOf(error) === 'ENOENT' ? undefined : Promise.reject(error),
    );
  }

  private async write(name: string, body: Buffer): Promise<void> {
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    if (!isOursAlone(await stat(this.folder))) {
      log.warn(`nothing is cached in ${this.folder}, as other users can write there`, 'cache folder');
      return;
    }
    const bytes = inBlocks(BODY_AT + body.length);
    if (bytes > this.roomBytes) await this.makeRoom(bytes);
    if (bytes > this.roomBytes) return;
    this.roomBytes -= bytes;
    const checksum = Buffer.alloc(4);
    checksum.writeUInt32LE(checksumOf(name, body));
    const options = { mode: 0o600, durable: false, isShortLived: true };
    await writeAtomically(join(this.folder, name), [HEADER, checksum, body], options);
  }

  /** Deletes the entries that were used longest ago. It deletes none for an entry that would take over half the cap. */
  private async makeRoom(wantedBytes: number): Promise<void> {
    const entries: { path: string; bytes: number; usedAtMs: number }[] = [];
    for (const name of await readdir(this.folder)) {
      const path = join(this.folder, name);
      const stats = (ENTRY_NAME.test(name) || TEMPORARY_NAME.test(name)) && (await lstat(path).catch(() => undefined));
      if (stats) entries.push({ path, bytes: inBlocks(stats.size), usedAtMs: stats.mtimeMs });
    }
    let usedBytes = entries.reduce((sum, { bytes }) => sum + bytes, 0);
    const { freeBytes } = spaceOf(await statfs(this.folder));
    const capBytes = Math.min(this.maxBytes, MAX_FREE_SPACE_SHARE * (usedBytes + freeBytes));
    this.roomBytes = Math.max(SLACK_SHARE * capBytes, wantedBytes <= capBytes / 2 ? wantedBytes : 0);
    for (const { path, bytes } of entries.sort((one, other) => one.usedAtMs - other.usedAtMs)) {
      if (usedBytes + this.roomBytes <= capBytes) break;
      await rm(path, { force: true });
      usedBytes -= bytes;
    }
  }
}
