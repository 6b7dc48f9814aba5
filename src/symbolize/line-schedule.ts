// Which files' lines a drain reads. A file may have to be inflated anew for each read, which costs as much as the rest
// of an aggregation, and a large program shows a new function in nearly every one.

/** Of the weight. Lines may be missing from no more than this, and for no longer than this. */
const MAX_PROVISIONAL_SHARE = 0.005;
const MAX_PROVISIONAL_MS = 300_000;

export class LineSchedule {
  private allReadAtMs = -Infinity;

  /** Takes the share of the weight that lacks each file's lines. Nothing if they can all wait. */
  choose<File>(nowMs: number, shares: Map<File, number>): ((file: File) => boolean) | undefined {
    if (nowMs - this.allReadAtMs > MAX_PROVISIONAL_MS) {
      this.allReadAtMs = nowMs;
      return () => true;
    }
    const chosen = new Set<File>();
    let left = 0;
    for (const [module, share] of [...shares].sort(([, one], [, other]) => one - other)) {
      left += share;
      if (left >= MAX_PROVISIONAL_SHARE) chosen.add(module);
    }
    return chosen.size > 0 ? (module) => chosen.has(module) : undefined;
  }
}
