/** A holding is memory that is kept for a target, and that can be let go of and read again. */
export interface Holding {
  readonly uid: number;
  /** The process that it is charged to. For a file, that is the first to run it. */
  readonly processId: number;
  /** It was not needed for the last drain, nor since. */
  readonly isIdle: boolean;
  readonly usedAtMs: number;
  /** This is called once the holding's bytes no longer count. */
  evict(): void;
}

type Sized = [Holding, number];

function heaviestGroup(holdings: Sized[], key: 'uid' | 'processId', own: number, wantedBytes: number) {
  const sums = new Map([[own, wantedBytes]]);
  for (const [holding, bytes] of holdings) sums.set(holding[key], (sums.get(holding[key]) ?? 0) + bytes);
  const [heaviest] = [...sums].reduce((best, next) => (next[1] > best[1] ? next : best));
  return { isOwn: heaviest === own, members: holdings.filter(([holding]) => holding[key] === heaviest) };
}

/**
 * Shares out memory. What is idle goes first. After that, room is taken only from the user who holds the most, and among
 * one user's processes from the one that holds the most, so that nobody can take another's share.
 */
export class MemoryBudget {
  usedBytes = 0;
  private readonly held = new Map<Holding, number>();

  constructor(public maxBytes: number) {}

  /** Adds to a holding. If there is no room for that, it returns false and nothing changes. */
  claim(holding: Holding, bytes: number): boolean {
    const victims = this.victimsFor(holding, bytes);
    if (!victims) return false;
    for (const victim of victims) {
      this.release(victim);
      victim.evict();
    }
    this.held.set(holding, (this.held.get(holding) ?? 0) + bytes);
    this.usedBytes += bytes;
    return true;
  }

  hasRoom(holding: Holding, bytes: number): boolean {
    return this.victimsFor(holding, bytes) !== undefined;
  }

  release(holding: Holding, bytes: number = this.held.get(holding) ?? 0): void {
    const left = (this.held.get(holding) ?? 0) - bytes;
    this.usedBytes -= bytes;
    if (left > 0) this.held.set(holding, left);
    else this.held.delete(holding);
  }

  private victimsFor(wanting: Holding, bytes: number): Holding[] | undefined {
    let excess = this.usedBytes + bytes - this.maxBytes;
    if (excess <= 0) return [];
    let left = [...this.held].sort(([one], [other]) => one.usedAtMs - other.usedAtMs);
    const victims: Holding[] = [];
    const take = ([holding, size]: Sized) => {
      victims.push(holding);
      excess -= size;
    };
    for (const sized of left) if (excess > 0 && sized[0].isIdle && sized[0] !== wanting) take(sized);
    left = left.filter(([holding]) => !holding.isIdle || holding === wanting);
    while (excess > 0) {
      const user = heaviestGroup(left, 'uid', wanting.uid, bytes);
      const process = heaviestGroup(user.members, 'processId', wanting.processId, user.isOwn ? bytes : 0);
      if (process.members.length === 0 || (user.isOwn && process.isOwn)) return undefined;
      const largest = process.members.reduce((best, next) => (next[1] > best[1] ? next : best));
      take(largest);
      left = left.filter((sized) => sized !== largest);
    }
    return victims;
  }
}
