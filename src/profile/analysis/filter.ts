import { CallTree, ROOT } from '../call-tree.js';
import type { ProcessLabels } from '../frames.js';
import { processRoots } from '../process-roots.js';
import type { Accounting, Profile } from '../profile.js';
import { idleWaits } from './idle-waits.js';

export const LABEL_NAMES = ['namespace', 'pod', 'container', 'comm'] as const;
export type LabelName = (typeof LABEL_NAMES)[number];

/** A label's value must be equal to the text, in which `*` stands for anything. */
export interface Filter extends Partial<Record<LabelName, string>> {
  pids?: number[];
  hideIdle?: boolean;
}

function fits(pattern: string, value: string): boolean {
  const [first, ...rest] = pattern.split('*');
  const last = rest.pop();
  if (last === undefined) return value === pattern;
  let at = first.length;
  for (const part of rest) {
    at = value.indexOf(part, at);
    if (at < 0) return false;
    at += part.length;
  }
  return value.startsWith(first) && value.endsWith(last) && at <= value.length - last.length;
}

export function matchesLabels(filter: Filter, labels: Partial<Record<LabelName, string>>): boolean {
  return LABEL_NAMES.every((name) => {
    const [pattern, value] = [filter[name], labels[name]];
    return !pattern || (!!value && fits(pattern, value));
  });
}

export function filtered<P extends Profile>(profile: P, filter: Filter): P {
  const picksProcesses = LABEL_NAMES.some((name) => filter[name]) || !!filter.pids?.length;
  const hidesIdle = filter.hideIdle && profile.kind === 'offcpu';
  if (!picksProcesses && !hidesIdle) return profile;

  const { tree } = profile;
  const isPicked = (labels: ProcessLabels) =>
    matchesLabels(filter, labels) && (!filter.pids?.length || filter.pids.includes(labels.pid));
  const picked = new Uint8Array(tree.size);
  picked[ROOT] = Number(!picksProcesses);
  for (const [node, labels] of processRoots(profile)) picked[node] = Number(isPicked(labels));
  const isIdle = hidesIdle ? idleWaits(tree) : () => false;
  const ends: number[] = [];
  for (let node = 1; node < tree.size; node++) {
    picked[node] |= picked[tree.parentOf(node)];
    if (picked[node] && tree.selfOf(node) > 0 && !isIdle(node)) ends.push(node);
  }
  return partOf(profile, ends, profile.processes.filter(isPicked));
}

/** One profile for each of the heaviest processes, and the number of those left out. */
export function splitByProcess<P extends Profile>(profile: P, limit: number): { parts: Iterable<P>; omitted: number } {
  const { tree } = profile;
  const roots = processRoots(profile);
  const owners = new Int32Array(tree.size);
  const ends = new Map<number, number[]>();
  for (let node = 1; node < tree.size; node++) {
    owners[node] = roots.has(node) ? node : owners[tree.parentOf(node)];
    if (owners[node] === node) ends.set(node, []);
    if (tree.selfOf(node) > 0) ends.get(owners[node])?.push(node);
  }
  const totals = tree.totals();
  const ranked = [...roots].filter(([node]) => totals[node] > 0).sort(([a], [b]) => totals[b] - totals[a]);
  function* parts(): Generator<P> {
    for (const [node, labels] of ranked.slice(0, limit)) yield partOf(profile, ends.get(node) ?? [], [labels]);
  }
  return { parts: parts(), omitted: Math.max(0, ranked.length - limit) };
}

/** The stacks that end at these nodes. */
function partOf<P extends Profile>(profile: P, ends: number[], processes: ProcessLabels[]): P {
  const source = profile.tree;
  const tree = new CallTree();
  const places = new Int32Array(source.size);
  const path: number[] = [];
  for (const end of ends) {
    for (let node = end; node !== ROOT && places[node] === ROOT; node = source.parentOf(node)) path.push(node);
    for (let node = path.pop(); node !== undefined; node = path.pop()) {
      places[node] = tree.child(places[source.parentOf(node)], source.nameOf(node));
    }
    tree.add(places[end], source.selfOf(end), source.waitsOf(end));
  }
  return { ...profile, tree, processes, accounting: shareOf(profile.accounting, tree.total / (source.total || 1)) };
}

/** The counters are kept for a whole profile, so a part of it is given its share of them. */
function shareOf(accounting: Accounting, share: number): Accounting {
  const scaled = (causes: Record<string, number>) =>
    Object.fromEntries(Object.entries(causes).map(([cause, weight]) => [cause, Math.round(weight * share)]));
  return {
    ...accounting,
    samples: Math.round(accounting.samples * share),
    lost: scaled(accounting.lost),
    cut: scaled(accounting.cut),
    unnamed: scaled(accounting.unnamed),
    grafted: Math.round(accounting.grafted * share),
    resampled: Math.round((accounting.resampled ?? 0) * share),
  };
}
