declare module '*.css';

/** The part of d3-flame-graph that is used; it ships no types. */
declare module 'd3-flame-graph' {
  import type { Selection } from 'd3-selection';

  interface Chart<Data> {
    (selection: Selection<HTMLElement, Data, null, undefined>): void;
    width(pixels: number): this;
    height(pixels: number): this;
    cellHeight(pixels: number): this;
    inverted(rootOnTop: boolean): this;
    transitionDuration(ms: number): this;
    label(label: (node: { data: Data }) => string): this;
    color(colour: (node: { data: Data }) => string): this;
    onHover(handler: (node: { data: Data }) => void): this;
  }
  export default function flamegraph<Data>(): Chart<Data>;
}
