import type { FunctionRow } from '../profile/frames.js';
import type { GoStack } from './go/go-program.js';

/** A frame that a reader has named itself. */
export interface NamedFrame {
  row: FunctionRow;
  line: number;
}

/** A goroutine's stack is offsets in its program, and a Python task's is frames. It has neither if it did not hold still. */
export interface SuspendedTasks extends Partial<GoStack> {
  /** They come outermost first. */
  frames?: NamedFrame[];
  reason: string;
  /** The number of tasks that it stands for. */
  count: number;
}

export interface TaskSample {
  suspended: SuspendedTasks[];
  /** The number of links that were followed to find the tasks. The more there are, the later the next look is. */
  links: number;
}

/**
 * Picks at most `most` of the indexes below `count`, one at random from each of as many equal runs. Each is as likely
 * as any other to be picked, and `share` is the number that one pick stands for.
 */
export function pickTasks(count: number, most: number, random = Math.random): { indexes: number[]; share: number } {
  if (count <= most) return { indexes: Array.from({ length: count }, (_, index) => index), share: 1 };
  const share = count / most;
  return { indexes: Array.from({ length: most }, (_, run) => Math.floor((run + random()) * share)), share };
}
