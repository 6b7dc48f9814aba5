import { lastAtOrBelow } from '../base/typed-arrays.js';
import { CallTree, ROOT } from '../profile/call-tree.js';
import { copyStacks, type Places } from '../profile/copy-tree.js';
import { WOKEN_BY } from '../profile/frames.js';
import type { Profile } from '../profile/profile.js';
import { TIME, Times } from '../profile/times.js';
import { WAKE, type Wakes } from '../profile/wakes.js';

/** A waker is shown from its process down. */
const isPodOrContainer = (name: string): boolean => name.startsWith('[Pod]') || name.startsWith('[Con]');

/** The part of a wait that lies in the profile, in microseconds. */
export function waitedUs({ wakes, span }: Profile, row: number): number {
  if (!wakes || !span) return 0;
  const ms = Math.min(wakes.get(row, WAKE.untilMs), span.untilMs) - Math.max(wakes.get(row, WAKE.fromMs), span.fromMs);
  return Math.max(0, Math.round(ms * 1000));
}

/** Moves the weight that long waits account for from their stacks to callees that name who ended them. */
export function withWakers<P extends Profile>(profile: P): P {
  const { tree: source, wakes } = profile;
  if (!wakes) return profile;
  const waited = new Map<number, Map<number, { weight: number; events: number }>>();
  for (let row = 0; row < wakes.count; row++) {
    const [node, waker, weight] = [wakes.get(row, WAKE.node), wakes.get(row, WAKE.waker), waitedUs(profile, row)];
    if (weight === 0) continue;
    const byWaker = waited.get(node) ?? new Map();
    const sum = byWaker.get(waker) ?? { weight: 0, events: 0 };
    waited.set(node, byWaker.set(waker, { weight: sum.weight + weight, events: sum.events + 1 }));
  }

  const tree = new CallTree();
  const placeOf = copyStacks(source, tree);
  const { wakers } = wakes;
  const wakerFrames = (waker: number) => {
    const ids: number[] = [];
    for (let node = waker; node > 0; node = wakers.parentOf(node)) {
      if (!isPodOrContainer(wakers.nameOf(node))) ids.push(tree.frames.adopt(wakers.frames, wakers.nameIdOf(node)));
    }
    return ids.reverse();
  };
  for (let node = 1; node < source.size; node++) {
    let [weight, events] = [source.selfOf(node), source.eventsOf(node)];
    const sums = [...(waited.get(node) ?? [])];
    // The two were measured apart, so the waits can come to a little more than their stack's weight.
    const scale = Math.min(1, weight / sums.reduce((all, [, sum]) => all + sum.weight, 0));
    for (const [waker, sum] of weight > 0 ? sums : []) {
      const [moved, movedEvents] = [Math.floor(sum.weight * scale), Math.min(events, sum.events)];
      const end = wakerFrames(waker).reduce(
        (under, id) => tree.childById(under, id),
        tree.child(placeOf(node), WOKEN_BY),
      );
      tree.add(end, moved, movedEvents);
      weight -= moved;
      events -= movedEvents;
    }
    if (weight > 0 || events > 0) tree.add(placeOf(node), weight, events);
  }
  return { ...profile, tree, times: undefined, wakes: wakes.moved(placeOf) };
}

export const [ON_A_CPU, WAITING] = ['[on a CPU]', '[waiting]'];

/** Gives a function that says how much of a stretch of time lies within the chosen waits that have a thread in this column. */
export function sharedTimeOf(
  wakes: Wakes | undefined,
  column: typeof WAKE.thread | typeof WAKE.wakerThread,
  isChosen: (row: number) => boolean,
): (thread: number, fromMs: number, untilMs: number) => number {
  const spans = new Map<number, [number, number][]>();
  for (let row = 0; wakes && row < wakes.count; row++) {
    const thread = wakes.get(row, column);
    if (thread === 0 || !isChosen(row)) continue;
    const span: [number, number] = [wakes.get(row, WAKE.fromMs), wakes.get(row, WAKE.untilMs)];
    if (!spans.get(thread)?.push(span)) spans.set(thread, [span]);
  }
  const unions = new Map([...spans].map(([thread, own]) => [thread, unionOf(own)]));
  return (thread, fromMs, untilMs) => overlapWith(unions.get(thread) ?? [], fromMs, untilMs);
}

/** What the threads that ended some waits did while those lasted: their own on-CPU samples, and their own long waits. */
export function wakersWork(
  waits: Profile,
  isChosen: (row: number) => boolean,
  onCpu?: Profile,
  allWaits: Profile = waits,
) {
  const sharedMs = sharedTimeOf(waits.wakes, WAKE.wakerThread, isChosen);

  const tree = new CallTree();
  const add = (source: CallTree, under: string, visit: (add: (node: number, weight: number) => void) => void) => {
    const marker = () => tree.child(ROOT, under);
    let placeOf: Places | undefined;
    visit((node, weight) => {
      if (weight < 1) return;
      placeOf ??= copyStacks(source, tree, undefined, new Map([[ROOT, marker]]));
      tree.add(placeOf(node), Math.round(weight));
    });
  };
  const times = onCpu?.times ?? new Times(1);
  add(onCpu?.tree ?? tree, ON_A_CPU, (addTo) => {
    for (let row = 0; row < times.count; row++) {
      const atMs = times.get(row, TIME.atMs);
      const share = sharedMs(times.get(row, TIME.thread), atMs, atMs + times.slotMs) / times.slotMs;
      addTo(times.get(row, TIME.node), share * times.get(row, TIME.weight));
    }
  });
  const { wakes } = allWaits;
  add(allWaits.tree, WAITING, (addTo) => {
    for (let row = 0; wakes && row < wakes.count; row++) {
      addTo(
        wakes.get(row, WAKE.node),
        1000 * sharedMs(wakes.get(row, WAKE.thread), wakes.get(row, WAKE.fromMs), wakes.get(row, WAKE.untilMs)),
      );
    }
  });
  return tree;
}

/** Gives the union as ascending times, which are starts and ends in turn. */
function unionOf(spans: [number, number][]): number[] {
  const edges: number[] = [];
  for (const [fromMs, untilMs] of spans.sort(([a], [b]) => a - b)) {
    if (edges.length > 0 && fromMs <= edges[edges.length - 1])
      edges[edges.length - 1] = Math.max(edges[edges.length - 1], untilMs);
    else edges.push(fromMs, untilMs);
  }
  return edges;
}

function overlapWith(edges: number[], fromMs: number, untilMs: number): number {
  let ms = 0;
  for (let at = Math.max(0, lastAtOrBelow(edges, fromMs)) & ~1; edges[at] < untilMs; at += 2) {
    ms += Math.max(0, Math.min(untilMs, edges[at + 1]) - Math.max(fromMs, edges[at]));
  }
  return ms;
}
