import { lacksOf } from '../analysis/renamed.js';
import type { Settings } from '../config/settings.js';
import { type Aggregation, profileOf } from '../profile/aggregation.js';
import type { LateFiles } from '../symbolize/debug-files/late-files.js';

/** A file's debug information is asked for once this share of a profile's weight is unnamed in it. */
const MIN_SHARE = 0.01;

/** Asks debuginfod for the files that the service cannot name, behind its back: no aggregation waits for this. */
export class DebugFetcher {
  private files?: Promise<LateFiles>;
  private isBusy = false;
  private readonly found = new Set<string>();

  constructor(
    private readonly settings: Settings,
    private readonly onFound: (buildId: string) => void,
  ) {}

  /** Starts to fetch the debug files that these aggregations lack. It never rejects. */
  async consider(aggregations: Aggregation[]): Promise<void> {
    if (this.isBusy || this.settings.general.debuginfod_urls.length === 0) return;
    this.isBusy = true;
    const lacking = aggregations
      .filter(({ accounting, samples }) => (accounting.unnamed.no_symbol ?? 0) > MIN_SHARE * samples.total)
      .map((aggregation) => profileOf(aggregation));
    const wanted = lacking.flatMap((profile) =>
      lacksOf(profile).filter(({ unnamedWeight }) => unnamedWeight > MIN_SHARE * profile.tree.total),
    );
    for (const { buildId } of wanted) {
      this.files ??= this.load();
      if (!buildId || !(await (await this.files).find(buildId))) continue;
      // One that has not helped is not read again and again.
      if (this.found.size < this.found.add(buildId).size) this.onFound(buildId);
    }
    this.isBusy = false;
  }

  private async load(): Promise<LateFiles> {
    const [{ LateFiles }, { nameSourcesOf }] = [
      await import('../symbolize/debug-files/late-files.js'),
      await import('../symbolize/debug-files/sources.js'),
    ];
    return new LateFiles(nameSourcesOf(this.settings, [], { isService: true }), { looksInFolders: false });
  }
}
