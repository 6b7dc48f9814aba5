import { type Command, Option } from 'commander';
import { type Finding, viewOfFinding } from '../analysis/findings/finding.js';
import { spanOf } from '../analysis/profile-sum.js';
import { Failure } from '../base/errors.js';
import { log } from '../base/log.js';
import { printable } from '../base/text.js';
import { EVENT_VERBS, type ServiceEvent } from '../profile/events.js';
import { KIND_NAMES, type KindName } from '../profile/kinds.js';
import { formatSpan, localTimeIn } from '../profile/local-time.js';
import type { Span } from '../profile/profile.js';
import { unitOf } from '../profile/units.js';
import { explainRange } from '../store/explain.js';
import { storedKinds, storedSpan } from '../store/extent.js';
import {
  defineStoreOptions,
  type RangeOptions,
  rangeOf,
  type StoreOptions,
  settingsFor,
  suggestServices,
} from './source.js';
import {
  defineDebugDir,
  defineFilterOptions,
  defineOwn,
  type FilterOptions,
  filterOf,
  lateNamesFor,
  type ViewOptions,
} from './view-options.js';

const DEFAULT_MS = 3600_000;
const MAX_EVENT_LINES = 8;

interface ExplainOptions extends StoreOptions, RangeOptions, FilterOptions, ViewOptions {
  type?: KindName;
  json?: boolean;
}

const quoted = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function commandFor(finding: Finding, { config, outputDir, own = [], debugDir = [] }: ExplainOptions): string {
  const view = viewOfFinding(finding);
  // A profile has neither a crash's stack, nor anything of a process that was killed before it was sampled.
  const isInProfile = finding.pattern !== 'crash' && finding.name !== '';
  const flags = Object.entries<string | string[] | true | undefined>({
    ...(isInProfile ? view : { json: true, from: view.from, until: view.until, service: finding.service }),
    own,
    'debug-dir': debugDir,
    config,
    'output-dir': outputDir,
  });
  const words = flags.flatMap(([name, value]) =>
    value === true ? `--${name}` : [value ?? []].flat().flatMap((text) => [`--${name}`, quoted(String(text))]),
  );
  return `stackprobe ${isInProfile ? 'top' : 'explain'} ${words.join(' ')}`;
}

function eventsText(events: ServiceEvent[], range: Span): string {
  const lines = events
    .slice(-MAX_EVENT_LINES)
    .map(
      ({ timeMs, process, event }) =>
        `  ${localTimeIn(range, timeMs)} ${printable(process.service)} ${EVENT_VERBS[event]}\n`,
    );
  const which = events.length > lines.length ? `, the last ${lines.length} of ${events.length}` : '';
  return events.length > 0 ? `\nStarts and ends${which}:\n${lines.join('')}` : '';
}

async function explain(options: ExplainOptions): Promise<void> {
  const settings = await settingsFor(options);
  const { flame_dir } = settings.general;
  const kinds = (await storedKinds(flame_dir)).filter((kind) => kind === (options.type ?? kind));
  const asked = rangeOf(options, Date.now());
  // What a fast clock dated in the future is looked at only if it is asked for.
  const latestMs = options.until || asked.fromMs > Date.now() ? Infinity : Date.now();
  const spans = (await Promise.all(kinds.map((kind) => storedSpan(flame_dir, kind, latestMs)))).filter(
    (span) => span !== undefined,
  );
  if (spans.length === 0)
    throw new Failure(
      `there are no ${options.type ? `${options.type} ` : ''}profiles in ${flame_dir}; find the store with -c or --output-dir`,
    );
  const past = spans.filter(({ fromMs }) => fromMs <= latestMs);
  const stored = spanOf(past.length > 0 ? past : spans);
  // A store that was copied, or has stopped, still has a last hour.
  const untilMs = Math.min(asked.untilMs, stored.untilMs);
  const range = { fromMs: Math.max(stored.fromMs, options.from ? asked.fromMs : untilMs - DEFAULT_MS), untilMs };
  if (range.fromMs >= range.untilMs)
    throw new Failure(`nothing is stored in that range; the store covers ${formatSpan(stored)}`);

  const names = await lateNamesFor(settings, { ...options, lines: true });
  const { findings, events, warnings } = await explainRange(flame_dir, {
    kinds,
    range,
    filter: filterOf(options),
    own: options.own,
    names,
  });
  for (const warning of warnings) log.warn(warning);
  if (findings.length === 0) await suggestServices(flame_dir, range, options);
  const iso = (timeMs: number) => new Date(timeMs).toISOString();
  if (options.json) {
    const listed = findings.map((finding) => {
      const { kind, pattern, fromMs, untilMs: endMs, service, name, weight, summary, file, line, waker } = finding;
      return {
        ...{
          kind,
          pattern,
          from: iso(fromMs),
          until: iso(endMs),
          service,
          function: name,
          weight,
          unit: unitOf(kind),
          summary,
          file,
          line,
        },
        waker: waker && { service: waker.service, function: waker.name },
        cause: finding.cause && { service: finding.cause.service, function: finding.cause.name },
        candidates: finding.candidates?.map((site) => ({ function: site.name, file: site.file, line: site.line })),
        ...{ signal: finding.signal, stack: finding.stack, count: finding.count },
        period: finding.periodMs && finding.periodMs / 1000,
        command: commandFor(finding, options),
      };
    });
    const lives = events.map(({ timeMs, process: { service }, event }) => ({ time: iso(timeMs), service, event }));
    const answer = { from: iso(range.fromMs), until: iso(range.untilMs), kinds, findings: listed, events: lives };
    process.stdout.write(`${JSON.stringify(answer, null, 2)}\n`);
    return;
  }
  const heading = `${formatSpan(range)}, in ${kinds.join(', ')}`;
  const paragraphs = findings.map(
    (finding) => `${printable(finding.summary)}\n  ${printable(commandFor(finding, options))}\n`,
  );
  process.stdout.write(
    findings.length > 0 ? `${heading}\n\n${paragraphs.join('\n')}` : `Nothing was unusual from ${heading}.\n`,
  );
  process.stdout.write(eventsText(events, range));
}

export function define(command: Command): void {
  command
    .description('say what was unusual in a range of the store: crashes, throttling, bursts, stalls and growing memory')
    .option('--from <time>', 'such as -6h or 03:10 (default: an hour before the end)')
    .option('--until <time>', "such as now or -5m (default: the store's end)")
    .addOption(new Option('--type <kind>', 'look only at this kind (default: all that are stored)').choices(KIND_NAMES))
    .option('--json', 'print JSON');
  defineStoreOptions(defineDebugDir(defineOwn(defineFilterOptions(command)))).action(explain);
}
