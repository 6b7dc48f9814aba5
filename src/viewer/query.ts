import { type Filter, LABEL_NAMES } from '../analysis/filter.js';
import { FRAME_CHOICES, type Shape } from '../analysis/shape.js';
import { UsageError } from '../base/errors.js';
import { hasIdleWaits, TYPE_NAMES, type TypeName } from '../profile/kinds.js';
import type { Span } from '../profile/profile.js';
import { parseRange, parseTime } from '../profile/time-text.js';
import type { Parameter } from './api.js';

/** One request's parameters, checked as they are read, and what there is to warn of. */
export class Query {
  readonly warnings: string[] = [];
  private readonly parameters: URLSearchParams;
  private readonly nowMs = Date.now();

  constructor(text: string) {
    this.parameters = new URLSearchParams(text);
  }

  get(name: Parameter): string | undefined {
    return this.parameters.get(name) || undefined;
  }

  choice<T extends string>(name: Parameter, choices: readonly T[]): T | undefined {
    const chosen = choices.find((choice) => choice === this.get(name));
    if (this.get(name) && !chosen) throw new UsageError(`${name} must be one of ${choices.join(', ')}`);
    return chosen;
  }

  kind(fallback: TypeName = 'oncpu'): TypeName {
    return this.choice('type', TYPE_NAMES) ?? fallback;
  }

  time(name: Parameter): number | undefined {
    const text = this.get(name);
    return text === undefined ? undefined : parseTime(text, this.nowMs);
  }

  range(prefix: '' | 'base-' | 'shown-'): Span | undefined {
    const [from, until] = [this.get(`${prefix}from`), this.get(`${prefix}until`)];
    return from || until ? parseRange(from, until, this.nowMs) : undefined;
  }

  filter(): Filter {
    const pids = this.all('pid').join(',');
    if (pids && !/^\d+(,\d+)*$/.test(pids))
      throw new UsageError('pid must be a number, or several with commas between');
    const labels = Object.fromEntries(LABEL_NAMES.map((name) => [name, this.all(name)]));
    return {
      ...labels,
      pids: pids ? pids.split(',').map(Number) : undefined,
      hideIdle: !!this.get('hide-idle') && hasIdleWaits(this.kind('offcpu')),
    };
  }

  shape(): Shape {
    const [frames, group] = [this.choice('frames', FRAME_CHOICES), this.choice('group', ['process', 'service'])];
    const wakers = !!this.get('wakers') && (this.kind() === 'offcpu' || this.kind() === 'io');
    return { frames, group, wakers, own: this.all('own'), lines: !!this.get('lines'), focus: this.get('focus') };
  }

  /** The same for a kind and a range that have been worked out. */
  selecting(kind: TypeName, { fromMs, untilMs }: Span): Query {
    const parameters = new URLSearchParams(this.parameters);
    parameters.set('type', kind);
    parameters.set('from', new Date(fromMs).toISOString());
    parameters.set('until', new Date(untilMs).toISOString());
    return new Query(parameters.toString());
  }

  private all(name: Parameter): string[] {
    return this.parameters.getAll(name).filter(Boolean);
  }
}
