// Charges each stack's weight to its process and its own function, which is all that the search for findings goes by.

import { KeyTable } from '../../base/hash-tables.js';
import { NumberRows } from '../../base/number-rows.js';
import { type Aggregation, SAMPLE } from '../../profile/aggregation.js';
import type { CallTree } from '../../profile/call-tree.js';
import type { FrameTable } from '../../profile/frame-table.js';
import { type ProcessLabels, processFrames, RUNQUEUE, WAIT } from '../../profile/frames.js';
import { hasIdleWaits } from '../../profile/kinds.js';
import { ownersOf } from '../../profile/process-roots.js';
import type { Profile } from '../../profile/profile.js';
import { idleWaits } from '../idle-waits.js';
import { chargedName, ranksOf } from '../ownership.js';
import { chargedNames, mostTelling } from '../shape.js';
import { waitReasons } from '../wait-reasons.js';
import { THRESHOLDS } from './thresholds.js';

/** The columns: indexes into `processes` and `names`, the seconds since that in which the span begins, and the weight. */
export const CHARGE = { process: 0, name: 1, second: 2, weight: 3 } as const;
export const CHARGE_COLUMNS = Object.keys(CHARGE).length;

/** The first two names are empty. One is for waits that are no stall, and the other for all the lightest functions. */
export const [NO_STALL, LIGHT_FUNCTIONS] = [0, 1];

/** A function is light if its service's rate in it is below this share of the least step that matters. */
const LIGHT_SHARE = 1 / 100;

/** One window's weight by process, own function and second. */
export interface Charges {
  processes: ProcessLabels[];
  names: string[];
  rows: NumberRows;
  /** Without times, every row is in the first second. */
  hasTimes: boolean;
}

/** The service and the own function of each stack, for those that have a process. */
export function chargesOf(
  profile: Profile,
  own?: string[],
): (node: number) => { service: string; name: string } | undefined {
  const { tree } = profile;
  const ownerOf = ownersOf(profile);
  const nameOf = chargedNames(tree, own);
  return (node) => {
    const service = ownerOf(node)?.service;
    return service === undefined ? undefined : { service, name: nameOf(node) };
  };
}

/** Tells whether an off-CPU stack is a thread that has nothing to do, has chosen to sleep, or waits only for a CPU. */
export function noStalls(tree: CallTree): (node: number) => boolean {
  const [isIdle, reasonOf] = [idleWaits(tree), waitReasons(tree)];
  return (node) => isIdle(node) || reasonOf(node) === WAIT.sleep || reasonOf(node) === RUNQUEUE;
}

/** Numbers distinct values from 0, in the order in which they come. */
class Numbering<T> {
  private readonly numbers = new Map<string, number>();

  constructor(readonly values: T[] = []) {}

  numberOf(key: string, value: T): number {
    const number = this.numbers.get(key) ?? this.values.push(value) - 1;
    this.numbers.set(key, number);
    return number;
  }
}

/** Numbers the names of functions, after the two empty ones. */
export const newNames = (): Numbering<string> => new Numbering(['', '']);

/** Sums weights by process, name and second. */
class ChargeSum {
  readonly rows = new NumberRows(CHARGE_COLUMNS);
  private readonly keys = new KeyTable(3);

  add(process: number, name: number, second: number, weight: number): void {
    const { rows } = this;
    const row = this.keys.intern(process, name, second) - 1;
    if (row === rows.count) rows.addAll([process, name, second, 0]);
    rows.set(row, CHARGE.weight, rows.get(row, CHARGE.weight) + weight);
  }
}

/** Most functions are far too light to be a finding, and would be most of the rows. */
function withLightFunctionsPooled({ processes, names, rows, hasTimes }: Charges, leastWeight: number): Charges {
  const services = new Numbering<string>();
  const serviceOf = processes.map(({ service }) => services.numberOf(service, service));
  const [functions, totals] = [new KeyTable(2), [0]];
  const functionOf = (row: number) =>
    functions.intern(serviceOf[rows.get(row, CHARGE.process)], rows.get(row, CHARGE.name));
  for (let row = 0; row < rows.count; row++) {
    const id = functionOf(row);
    totals[id] = (totals[id] ?? 0) + rows.get(row, CHARGE.weight);
  }
  const [kept, sum] = [newNames(), new ChargeSum()];
  for (let row = 0; row < rows.count; row++) {
    let name = rows.get(row, CHARGE.name);
    if (name !== NO_STALL)
      name = totals[functionOf(row)] < leastWeight ? LIGHT_FUNCTIONS : kept.numberOf(names[name], names[name]);
    sum.add(rows.get(row, CHARGE.process), name, rows.get(row, CHARGE.second), rows.get(row, CHARGE.weight));
  }
  return { processes, names: kept.values, rows: sum.rows, hasTimes };
}

export class Charger {
  /** Windows mostly share their table, so each frame is ranked once. */
  private readonly ranks = new WeakMap<FrameTable, Uint8Array>();

  constructor(private readonly own?: string[]) {}

  /** Takes the aggregations of one window, in order. */
  chargesIn(aggregations: Aggregation[]): Charges {
    const [{ kind, span }] = aggregations;
    const [processes, names, sum] = [new Numbering<ProcessLabels>(), newNames(), new ChargeSum()];
    const namers = new Map<CallTree, (node: number) => number>();
    const [firstSecond, hasTimes] = [
      Math.floor(span.fromMs / 1000),
      aggregations.every(({ samples }) => samples.slotMs),
    ];
    for (const { window, samples, owners } of aggregations) {
      const nameOf = namers.get(window) ?? this.namerFor(window, hasIdleWaits(kind), names);
      namers.set(window, nameOf);
      const processOf = new Map(
        [...owners].map(([node, labels]) => [node, processes.numberOf(processFrames(labels).join(';'), labels)]),
      );
      for (let row = 0; row < samples.count; row++) {
        const process = processOf.get(samples.get(row, SAMPLE.owner));
        if (process === undefined) continue;
        const name = nameOf(samples.get(row, SAMPLE.node));
        const second = hasTimes ? Math.max(0, Math.floor(samples.get(row, SAMPLE.atMs) / 1000) - firstSecond) : 0;
        sum.add(process, name, second, samples.get(row, SAMPLE.weight));
      }
    }
    const { step = 0, excess = 0 } = THRESHOLDS[kind] ?? {};
    const seconds = (aggregations[aggregations.length - 1].span.untilMs - span.fromMs) / 1000;
    const all = { processes: processes.values, names: names.values, rows: sum.rows, hasTimes };
    return withLightFunctionsPooled(all, Math.min(LIGHT_SHARE * step * seconds, excess / 4));
  }

  private namerFor(tree: CallTree, hasIdle: boolean, names: Numbering<string>): (node: number) => number {
    const { frames } = tree;
    const ranks = ranksOf(frames, this.own, this.ranks.get(frames));
    this.ranks.set(frames, ranks);
    const [cuts, known] = [mostTelling(tree, ranks), new Int32Array(frames.size)];
    const isNoStall = hasIdle ? noStalls(tree) : undefined;
    return (node) => {
      if (isNoStall?.(node)) return NO_STALL;
      const id = frames.functionOf(tree.nameIdOf(cuts[node]));
      if (known[id] === 0) {
        const name = chargedName(frames, id, ranks);
        known[id] = names.numberOf(name, name);
      }
      return known[id];
    };
  }
}
