import { NumberRows } from '../base/number-rows.js';
import { CallTree } from './call-tree.js';
import { copyStacks, DROP, type Places } from './copy-tree.js';
import { type ProcessLabels, processFrames } from './frames.js';

/** The columns: the wait's stack in the profile's tree, the waker's in `wakers`, and the two threads. */
export const WAKE = { fromMs: 0, untilMs: 1, node: 2, waker: 3, thread: 4, wakerThread: 5 } as const;

/** The long waits that ended during a profile, and who ended each. One may have begun long before it. */
export class Wakes extends NumberRows {
  /** `wakers` has stacks without weight. Each starts with the frames of one of `processes`, or is a cause alone. */
  constructor(
    readonly wakers = new CallTree(),
    public processes: ProcessLabels[] = [],
  ) {
    super(Object.keys(WAKE).length);
  }

  /** Adds another profile's waits, given where its nodes went. */
  merge(other: Wakes, placeOf: Places, isWanted: (row: number) => boolean = () => true): this {
    const wakerPlaces = other.wakers === this.wakers ? undefined : copyStacks(other.wakers, this.wakers);
    for (let row = 0; row < other.count; row++) {
      const node = isWanted(row) ? placeOf(other.get(row, WAKE.node)) : DROP;
      if (node === DROP) continue;
      const added = this.addCopy(other, row);
      this.set(added, WAKE.node, node);
      if (wakerPlaces) this.set(added, WAKE.waker, wakerPlaces(other.get(row, WAKE.waker)));
    }
    const all = [...this.processes, ...other.processes];
    this.processes = [...new Map(all.map((labels) => [processFrames(labels).join(';'), labels])).values()];
    return this;
  }

  /** Gives these waits after the profile's tree has been reshaped. */
  moved(placeOf: Places, isWanted?: (row: number) => boolean): Wakes {
    return new Wakes(this.wakers).merge(this, placeOf, isWanted);
  }

  /** Gives these waits after the wakers' tree has been reshaped. */
  withWakers(wakers: CallTree, placeOf: Places): Wakes {
    const wakes = new Wakes(wakers, this.processes);
    for (let row = 0; row < this.count; row++)
      wakes.set(wakes.addCopy(this, row), WAKE.waker, placeOf(this.get(row, WAKE.waker)));
    return wakes;
  }
}
