import { MATCHERS } from '../config/schema.js';
import { type Settings, serviceCacheOf } from '../config/settings.js';

/** What the matchers are tried on. A process outside a container has no namespace, Pod or container. */
export type Traits = Partial<Record<(typeof MATCHERS)[number], string>>;

export interface Verdict {
  isExcluded: boolean;
  /** An entry that is switched on picks this process. */
  isNamed: boolean;
  debugDirs: string[];
  /** The name that an entry gives its service. */
  service?: string;
}

/** Holds the `application` list. An entry matches when all its matchers do. */
export class Applications {
  readonly needsCmdline: boolean;
  private readonly entries;

  constructor(private readonly settings: Settings) {
    this.entries = settings.application.map((entry) => ({
      isOn: entry.switch === 'on',
      debugDir: entry.debug_dir,
      service: entry.service,
      tests: MATCHERS.flatMap((trait) => (entry[trait] ? { trait, pattern: new RegExp(entry[trait]) } : [])),
    }));
    this.needsCmdline = settings.application.some(({ cmdline }) => cmdline);
  }

  judge(traits: Traits): Verdict {
    const { whitelist_enable, debug_dir, debuginfod_urls } = this.settings.general;
    const cache = debuginfod_urls.length > 0 ? [serviceCacheOf(this.settings)] : [];
    const matching = this.entries.filter(({ tests }) =>
      tests.every(({ trait, pattern }) => traits[trait] !== undefined && pattern.test(traits[trait])),
    );
    const isNamed = matching.length > 0 && matching.every(({ isOn }) => isOn);
    return {
      isNamed,
      isExcluded: !isNamed && (whitelist_enable || matching.length > 0),
      debugDirs: [...matching.flatMap(({ debugDir }) => debugDir ?? []), debug_dir, ...cache],
      service: matching.find(({ service }) => service)?.service,
    };
  }
}
