import { addEvents, noEvents } from '../../profile/events.js';
import { type CapturedProfile, type Span, sharedMs } from '../../profile/profile.js';
import { type Filter, matchesProcess } from '../filter.js';
import { CHARGE, type Charges, LIGHT_FUNCTIONS, NO_STALL, newNames } from './charges.js';
import { ServiceActivity } from './service-activity.js';

/** What the search needs of one window or roll-up. */
export type ChargedProfile = Pick<CapturedProfile, 'span' | 'events' | 'accounting'> & { charges: Charges };

const sumOf = (values: Float64Array): number => values.reduce((sum, value) => sum + value, 0);

/** Weight over time, by service and own function. Idle waits and sleeps are left out, and so are those for a CPU, which are another's doing. */
export class Activity {
  readonly services = new Map<string, ServiceActivity>();
  /** How much of each bin was measured. */
  readonly coveredMs: Float64Array;
  /** Some of the weight had no times, and was spread evenly. */
  isCoarse = false;
  readonly events = noEvents();
  weight = 0;
  samples = 0;
  private readonly names = newNames();

  /** The range begins at a whole second, and a bin is a whole number of them. */
  constructor(
    readonly range: Span,
    readonly binMs: number,
    private readonly filter: Filter = {},
  ) {
    this.coveredMs = new Float64Array(Math.ceil((range.untilMs - range.fromMs) / binMs));
  }

  add({ span, events, accounting, charges }: ChargedProfile): void {
    const first = Math.max(0, this.binOf(span.fromMs));
    const end = Math.min(this.coveredMs.length, this.binOf(span.untilMs - 1) + 1);
    const overlapOf = (bin: number) => sharedMs(span, { fromMs: this.timeOf(bin), untilMs: this.timeOf(bin + 1) });
    for (let bin = first; bin < end; bin++) this.coveredMs[bin] += overlapOf(bin);
    if (events) addEvents(this.events, events);
    this.samples += accounting.samples;

    const { rows, hasTimes } = charges;
    this.isCoarse ||= !hasTimes && rows.count > 0;
    const services = charges.processes.map((labels) =>
      matchesProcess(this.filter, labels) ? this.activityOf(labels.service) : undefined,
    );
    const names = charges.names.map((name, index) =>
      index <= LIGHT_FUNCTIONS ? index : this.names.numberOf(name, name),
    );
    const startMs = span.fromMs - (span.fromMs % 1000);
    for (let row = 0; row < rows.count; row++) {
      const service = services[rows.get(row, CHARGE.process)];
      const name = names[rows.get(row, CHARGE.name)];
      const weight = rows.get(row, CHARGE.weight);
      this.weight += weight;
      const bin = this.binOf(startMs + 1000 * rows.get(row, CHARGE.second));
      if (hasTimes && bin >= first && bin < end) service?.add(name, bin, weight);
      for (let each = first; !hasTimes && each < end; each++)
        service?.add(name, each, (weight * overlapOf(each)) / (span.untilMs - span.fromMs));
    }
  }

  /** Gives a service's weight between two bins, how much of it is beyond its earlier rate, and the function with most of that. */
  gainOf(seen: ServiceActivity, start: number, end: number): { total: number; gain: number; name: string } {
    const coveredMs = (from: number, until: number) => sumOf(this.coveredMs.subarray(from, until));
    const [before, during] = [seen.totals(0, start), seen.totals(start, end)];
    const share = coveredMs(start, end) / Math.max(this.binMs, coveredMs(0, start));
    const gains = during.map((weight, name) => weight - before[name] * share);
    const most = gains.reduce(
      (best, gain, name) => (name !== LIGHT_FUNCTIONS && gain > gains[best] ? name : best),
      NO_STALL,
    );
    return { total: sumOf(during), gain: sumOf(gains), name: this.names.values[most] };
  }

  binOf(timeMs: number): number {
    return Math.floor((timeMs - this.range.fromMs) / this.binMs);
  }

  timeOf(bin: number): number {
    return this.range.fromMs + bin * this.binMs;
  }

  private activityOf(service: string): ServiceActivity {
    const activity = this.services.get(service) ?? new ServiceActivity(this.names.values, this.coveredMs.length);
    this.services.set(service, activity);
    return activity;
  }
}
