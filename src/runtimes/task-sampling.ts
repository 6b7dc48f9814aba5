/**
 * Picks at most `most` of the indexes below `count`, one at random from each of as many equal runs. Each is as likely
 * as any other to be picked, and `share` is the number that one pick stands for.
 */
export function pickTasks(count: number, most: number, random = Math.random): { indexes: number[]; share: number } {
  if (count <= most) return { indexes: Array.from({ length: count }, (_, index) => index), share: 1 };
  const share = count / most;
  return { indexes: Array.from({ length: most }, (_, run) => Math.floor((run + random()) * share)), share };
}
