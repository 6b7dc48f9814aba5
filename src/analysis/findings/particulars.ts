import { shortPath } from '../../profile/frames.js';
import { ownersOf } from '../../profile/process-roots.js';
import type { Profile, Span } from '../../profile/profile.js';
import { TIME } from '../../profile/times.js';
import { WAKE } from '../../profile/wakes.js';
import { stacksWhere } from '../filter.js';
import { idleWaits } from '../idle-waits.js';
import { linesOf } from '../neighbours.js';
import { chargedNames } from '../shape.js';
import { waitedUs } from '../wakers.js';
import { chargesOf } from './activity.js';
import type { Candidate } from './detect.js';

/** Of the time stalled, for a waker to be named. */
const MIN_WAKER_SHARE = 0.3;

/** In a convoy most waiters are woken by the one ahead of them, and only the first by the cause. */
const MIN_CAUSE_SHARE = 0.03;

function wakerOf(profile: Profile, stalled: Candidate, own?: string[]): Candidate['waker'] {
  const { wakes, tree } = profile;
  if (!wakes) return undefined;
  const ownerOf = ownersOf({ tree: wakes.wakers, processes: wakes.processes });
  const nameOf = chargedNames(wakes.wakers, own);
  const weights = new Map<string, { service: string; name: string; weight: number }>();
  for (let row = 0; row < wakes.count; row++) {
    const name = nameOf(wakes.get(row, WAKE.waker));
    const service = ownerOf(wakes.get(row, WAKE.waker))?.service ?? name;
    const sum = weights.get(`${service};${name}`) ?? { service, name, weight: 0 };
    weights.set(`${service};${name}`, sum);
    sum.weight += waitedUs(profile, row);
  }
  const ahead = weights.get(`${stalled.service};${stalled.name}`);
  const [cause] = [...weights.values()].filter((sum) => sum !== ahead).sort((a, b) => b.weight - a.weight);
  const most = cause?.weight >= MIN_CAUSE_SHARE * tree.total ? cause : ahead;
  const weight = (most?.weight ?? 0) + (most === ahead ? 0 : (ahead?.weight ?? 0));
  return most && weight >= MIN_WAKER_SHARE * tree.total ? { service: most.service, name: most.name } : undefined;
}

/** A brief burst's start and end, to the slot. */
function exactSpanOf({ times }: Profile, { fromMs, untilMs, usual, weight }: Candidate): Span {
  if (!times || usual > weight / 10) return { fromMs, untilMs };
  const span = { fromMs: untilMs, untilMs: fromMs };
  for (let row = 0; row < times.count; row++) {
    span.fromMs = Math.min(span.fromMs, times.get(row, TIME.atMs));
    span.untilMs = Math.max(span.untilMs, times.get(row, TIME.atMs) + times.slotMs);
  }
  return span.fromMs < span.untilMs ? span : { fromMs, untilMs };
}

/** Adds the line and the waker, from a profile of the candidate's service and time. */
export function withParticulars(candidate: Candidate, profile: Profile, own?: string[]): Candidate {
  const [chargeOf, isIdle] = [chargesOf(profile, own), profile.kind === 'offcpu' ? idleWaits(profile.tree) : undefined];
  const part = stacksWhere(
    profile,
    (node) =>
      chargeOf(node)?.name === candidate.name && chargeOf(node)?.service === candidate.service && !isIdle?.(node),
  );
  // In a recursion, the line that matters is the innermost.
  const [hottest] = linesOf(part.tree, candidate.name).sort((a, b) => b.total - a.total || b.self - a.self);
  const place = hottest && { file: shortPath(hottest.file), line: hottest.line };
  return {
    ...candidate,
    ...(candidate.pattern === 'burst' && exactSpanOf(part, candidate)),
    ...place,
    waker: wakerOf(part, candidate, own),
  };
}
