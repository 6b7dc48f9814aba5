import { openSync, realpathSync, statSync } from 'node:fs';
import { LRUCache } from 'lru-cache';
import { type Chain, type Lack, lacksOf, mayGainLines, renamed } from '../../analysis/renamed.js';
import { LATE, withDeadline } from '../../base/deadline.js';
import { messageOf } from '../../base/errors.js';
import { O_PATH } from '../../linux/target-files.js';
import type { FunctionRow } from '../../profile/frames.js';
import type { Profile } from '../../profile/profile.js';
import { Handle } from '../../targets/handles.js';
import { LateFiles } from './late-files.js';
import type { NameSources } from './sources.js';

/** debuginfod is asked for at most this many of one profile's files, heaviest first. */
const MAX_ASKED = 64;
/** A file that lacks only its lines and inlined functions matters once it has this share of the weight. */
const MIN_LINE_SHARE = 0.01;

/** What debug files have said of addresses, so that a viewer's next query need not start a reader for the same again. */
const KNOWN_CHAINS = new LRUCache<string, Map<number, Chain | undefined>>({
  // Split debug information may arrive after the file that names it.
  ttl: 10 * 60_000,
  maxSize: 200_000,
  sizeCalculation: ({ size }) => size + 1,
});

/** Gives stored frames their names, inlined functions and lines, from debug files that are found by build id. */
export class LateNames {
  private readonly files: LateFiles;
  private readonly hopes = new Map<string, boolean>();

  /** A download that takes longer than `timeoutMs` goes on, for the next time. */
  constructor(
    sources: NameSources,
    private readonly timeoutMs = 2 ** 30,
    /** Starting a reader takes longer than most queries do, so a view without lines does not start one for a trifle. */
    readonly wantsAllLines = true,
  ) {
    this.files = new LateFiles(sources);
  }

  /** Whether a function's addresses are worth reading from the store. */
  readonly wantsAddresses = (row: FunctionRow): boolean => mayGainLines(row) && this.mayHave(row.buildId ?? '');

  mayRename(profile: Profile): boolean {
    return this.lacksWorthReading(profile).length > 0;
  }

  async name<P extends Profile>(profile: P, warn: (message: string) => void): Promise<P> {
    const lacks = this.lacksWorthReading(profile);
    if (lacks.length === 0) return profile;
    const chains = new Map<string, Map<number, Chain | undefined>>();
    // Most queries do without a reader.
    const readers = new (await import('../../reader/readers.js')).Readers();
    const read = async (lack: Lack, rank: number) => {
      const found = await withDeadline(this.files.find(lack.buildId ?? '', rank < MAX_ASKED), this.timeoutMs);
      if (found === LATE) return warn(`the debug file of ${lack.path} is still being fetched; try again in a moment`);
      if (!found) return;
      const handles: Handle[] = [];
      try {
        const key = JSON.stringify([lack.buildId, found, statSync(found.path).ctimeMs]);
        const known = new Map(KNOWN_CHAINS.get(key));
        const addresses = [...lack.addresses].filter((address) => !known.has(address)).sort((a, b) => a - b);
        if (known.size > 0) chains.set(lack.buildId ?? '', known);
        if (addresses.length === 0) return;
        // The operator chose this file, so the paths in it are opened with our rights too.
        for (const path of [found.path, '/', '/']) handles.push(new Handle(openSync(path, O_PATH)));
        const search = {
          addresses,
          pathInRoot: realpathSync(found.path),
          sharedPath: found.sharedPath,
          debugDirs: this.files.folders?.folders ?? [],
        };
        const answer = await readers.ask('chains', search, { uid: 0, source: found.path, handles });
        for (const [index, address] of addresses.entries()) known.set(address, answer.chains[index]);
        chains.set(lack.buildId ?? '', known);
        if (answer.problem) warn(`${found.path} gives no lines: ${answer.problem}`);
        else KNOWN_CHAINS.set(key, known);
      } catch (error) {
        warn(`cannot read ${found.path}: ${messageOf(error)}`);
      } finally {
        for (const handle of handles) handle.close();
      }
    };
    await Promise.all(lacks.map(read)).finally(() => readers.close());
    return chains.size > 0 ? renamed(profile, chains) : profile;
  }

  private lacksWorthReading(profile: Profile): Lack[] {
    const matters = ({ hasUnnamed, weight }: Lack) =>
      this.wantsAllLines || hasUnnamed || weight >= MIN_LINE_SHARE * profile.tree.total;
    return lacksOf(profile).filter((lack) => lack.buildId && matters(lack) && this.mayHave(lack.buildId));
  }

  private mayHave(buildId: string): boolean {
    const hope = this.hopes.get(buildId) ?? this.files.mayHave(buildId);
    this.hopes.set(buildId, hope);
    return hope;
  }
}
