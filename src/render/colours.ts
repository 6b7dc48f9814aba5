import { FRAME_KINDS, type FrameKind, LOST, RUNQUEUE, WOKEN_BY } from '../profile/frames.js';
import type { TypeName } from '../profile/kinds.js';
import { type FlameGraph, hashOfName } from './flame-graph.js';

type Tone = [hue: number, saturation: number, lightness: number];

/** Every tone is light enough for dark text. */
const NATIVE: Record<TypeName, Tone> = {
  oncpu: [12, 86, 73],
  offcpu: [212, 75, 74],
  io: [250, 65, 79],
  mem: [258, 55, 80],
  memleak: [338, 70, 77],
  alloc: [292, 50, 78],
  tasks: [196, 65, 72],
  wall: [170, 45, 72],
};
const OTHERS: Record<Exclude<FrameKind, 'native'>, Tone> = {
  kernel: [38, 92, 65],
  jit: [105, 48, 66],
  java: [105, 48, 66],
  python: [188, 58, 66],
  javascript: [62, 62, 64],
  ruby: [335, 68, 78],
  php: [236, 52, 80],
  dotnet: [280, 50, 79],
  unnamed: [25, 22, 74],
  owner: [218, 18, 80],
  marker: [0, 0, 68],
};

export const MATCH_COLOUR = '#e56bf0';

function hex([hue, saturation, lightness]: Tone): string {
  const reach = (saturation / 100) * Math.min(lightness, 100 - lightness);
  const channels = [0, 8, 4].map((turn) => {
    const sector = (turn + hue / 30 + 12) % 12;
    return Math.round(2.55 * (lightness - reach * Math.max(-1, Math.min(sector - 3, 9 - sector, 1))));
  });
  return `#${channels.map((channel) => channel.toString(16).padStart(2, '0')).join('')}`;
}

const toneOf = (frameKind: FrameKind, kind: TypeName = 'oncpu'): Tone =>
  frameKind === 'native' ? NATIVE[kind] : OTHERS[frameKind];

export const classColour = (frameKind: FrameKind, kind?: TypeName): string => hex(toneOf(frameKind, kind));

export const SERVICE_COLOURS = [
  '#4c8edb',
  '#f2a03d',
  '#55b37a',
  '#e0675f',
  '#9d7fd6',
  '#45b8c4',
  '#d67fb1',
  '#b5b83f',
  '#a5714e',
];
export const OTHER_SERVICES_COLOUR = '#98a1ad';

/** A service's colour comes from its name, unless one that is shown beside it has that already. It then keeps it. */
export class ServiceColours {
  private readonly indexes = new Map<string, number>();

  of(services: string[]): Map<string, string> {
    const { indexes } = this;
    const taken = new Set<number>();
    const isKnown = (service: string) => Number(indexes.has(service));
    const colours = services
      .toSorted((a, b) => isKnown(b) - isKnown(a))
      .map((service) => {
        let index = indexes.get(service) ?? (hashOfName(service) >>> 8) % SERVICE_COLOURS.length;
        while (taken.has(index) && taken.size < SERVICE_COLOURS.length) index = (index + 1) % SERVICE_COLOURS.length;
        taken.add(index);
        indexes.set(service, index);
        return [service, SERVICE_COLOURS[index]] as const;
      });
    return new Map(colours);
  }
}

/** The hue says what sort of frame it is. The shade comes from the name alone, so it is the same in every graph. */
function nameColour(name: string, frameKind: FrameKind, kind?: TypeName): string {
  if (name === WOKEN_BY) return '#7fd1ae';
  if (name === RUNQUEUE) return '#f58a7a';
  if (name === LOST) return '#9a9a9a';
  const hash = hashOfName(name);
  const [hue, saturation, lightness] = toneOf(frameKind, kind);
  return hex([hue + ((hash >>> 8) % 17) - 8, saturation, lightness + ((hash >>> 20) % 11) - 5]);
}

/** Red for growth and blue for shrinkage; `strength` runs from -1 to 1. */
export function changeColour(strength: number): string {
  const size = Math.min(1, Math.abs(strength));
  return hex([strength > 0 ? 4 : 214, Math.min(90, 400 * size), 88 - 24 * size]);
}

/** Gives each frame of a graph its colour. */
export function colouring(graph: FlameGraph, kind: TypeName | undefined): (frame: number) => string {
  const { changes, names, kinds, nameIds, totals } = graph;
  if (changes) {
    // Against the frame's own size, so that a function that doubled stands out from the callers it is part of.
    const floor = totals[0] / 100;
    return (frame) =>
      changeColour((2 * changes[frame]) / (Math.max(totals[frame], totals[frame] - changes[frame], floor) || 1));
  }
  const colours = [classColour('owner')];
  return (frame) => {
    colours[nameIds[frame]] ??= nameColour(names[nameIds[frame]], FRAME_KINDS[kinds[nameIds[frame]]], kind);
    return colours[nameIds[frame]];
  };
}

const CLASS_LABELS = {
  ...{ native: 'native', kernel: 'kernel', java: 'Java, JIT', python: 'Python', javascript: 'JavaScript' },
  ...{ ruby: 'Ruby', php: 'PHP', dotnet: '.NET', unnamed: 'no symbol' },
};

/** What the colours of this graph mean. */
export function legendOf(graph: FlameGraph, kind: TypeName | undefined): { label: string; colour: string }[] {
  if (graph.changes) {
    return ['shrank', 'same', 'grew'].map((label, index) => ({ label, colour: changeColour(index - 1) }));
  }
  const present = new Set(graph.kinds.map((index) => (FRAME_KINDS[index] === 'jit' ? 'java' : FRAME_KINDS[index])));
  return (Object.keys(CLASS_LABELS) as (keyof typeof CLASS_LABELS)[])
    .filter((frameClass) => present.has(frameClass))
    .map((frameClass) => ({ label: CLASS_LABELS[frameClass], colour: classColour(frameClass, kind) }));
}
