import { CallTree, ROOT } from '../profile/call-tree.js';
import { copyStacks, DROP } from '../profile/copy-tree.js';
import { frameName, type ProcessLabels } from '../profile/frames.js';
import { hasIdleWaits } from '../profile/kinds.js';
import { processRoots } from '../profile/process-roots.js';
import { type Profile, withTree } from '../profile/profile.js';
import { idleWaits } from './idle-waits.js';
import { accountingOfPart } from './slice.js';

export const LABEL_NAMES = ['service', 'namespace', 'pod', 'container', 'comm'] as const;
export type LabelName = (typeof LABEL_NAMES)[number];

/** A label's value must be equal to one of its texts, in which `*` stands for anything. */
export interface Filter extends Partial<Record<LabelName, string[]>> {
  pids?: number[];
  hideIdle?: boolean;
}

/** What a graph shows before a name. */
const TAG = /^\[(Pod|Con|Process|Service|\d+)\]/;

export function fits(pattern: string, value: string): boolean {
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

/** A name matches as it is, or as it is shown. */
export function matchesLabels(filter: Filter, labels: Partial<Record<LabelName, string>>): boolean {
  return LABEL_NAMES.every((name) => {
    const [patterns = [], value] = [filter[name], labels[name]];
    const matches = (pattern: string) =>
      !!value && (fits(pattern, value) || fits(pattern.trim().replace(TAG, ''), frameName(value).trim()));
    return patterns.length === 0 || patterns.some(matches);
  });
}

export const matchesProcess = (filter: Filter, labels: ProcessLabels): boolean =>
  matchesLabels(filter, labels) && (!filter.pids?.length || filter.pids.includes(labels.pid));

/** Gives a filter's parts as words for a heading, such as `pod web-*`. */
export function describeFilter(filter: Filter): string[] {
  const lists = [...LABEL_NAMES.map((name) => [name, filter[name]] as const), ['pid', filter.pids] as const];
  const parts = lists.flatMap(([name, values]) => (values?.length ? `${name} ${values.join(' or ')}` : []));
  return filter.hideIdle ? [...parts, 'idle waits hidden'] : parts;
}

export const picksProcesses = (filter: Filter): boolean =>
  LABEL_NAMES.some((name) => filter[name]?.length) || !!filter.pids?.length;

export function filtered<P extends Profile>(profile: P, filter: Filter): P {
  const hidesIdle = filter.hideIdle && hasIdleWaits(profile.kind);
  if (!picksProcesses(filter) && !hidesIdle) return profile;

  const { tree } = profile;
  const picked = new Uint8Array(tree.size);
  picked[ROOT] = Number(!picksProcesses(filter));
  for (const [node, labels] of processRoots(profile)) picked[node] = Number(matchesProcess(filter, labels));
  for (let node = 1; node < tree.size; node++) picked[node] |= picked[tree.parentOf(node)];
  const isIdle = hidesIdle ? idleWaits(tree) : () => false;
  const part = stacksWhere(profile, (node) => picked[node] === 1 && !isIdle(node));
  return { ...part, processes: profile.processes.filter((labels) => matchesProcess(filter, labels)) };
}

/** The stacks that end at the nodes chosen. */
export function stacksWhere<P extends Profile>(profile: P, isChosen: (node: number) => boolean): P {
  const source = profile.tree;
  const tree = new CallTree();
  const placeOf = copyStacks(source, tree);
  for (let node = 1; node < source.size; node++) {
    const weight = source.selfOf(node);
    if ((weight !== 0 || source.eventsOf(node) !== 0) && isChosen(node))
      tree.add(placeOf(node), weight, source.eventsOf(node));
  }
  const accounting = accountingOfPart(profile, tree.total, (node) => (isChosen(node) ? source.selfOf(node) : 0));
  return {
    ...withTree(profile, tree, (node) => (isChosen(node) ? placeOf(node) : DROP)),
    accounting,
    flaws: undefined,
  };
}

/** One profile for each of the heaviest processes, and the number of those left out. */
export function splitByProcess<P extends Profile>(profile: P, limit: number): { parts: Iterable<P>; omitted: number } {
  const { tree } = profile;
  const roots = processRoots(profile);
  const owners = new Int32Array(tree.size);
  for (let node = 1; node < tree.size; node++) owners[node] = roots.has(node) ? node : owners[tree.parentOf(node)];
  const totals = tree.totals();
  const ranked = [...roots].filter(([node]) => totals[node] > 0).sort(([a], [b]) => totals[b] - totals[a]);
  function* parts(): Generator<P> {
    for (const [root, labels] of ranked.slice(0, limit)) {
      yield { ...stacksWhere(profile, (node) => owners[node] === root), processes: [labels] };
    }
  }
  return { parts: parts(), omitted: Math.max(0, ranked.length - limit) };
}
