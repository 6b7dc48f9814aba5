import { CallTree, ROOT } from '../profile/call-tree.js';

/** pprof and OTLP both group a frame with those inlined in it, as one location. */
export class LocationChains {
  /** Each location is a path in this. */
  private readonly chains = new CallTree();
  private readonly chainOf: Int32Array;
  /** For each node, the one that ends the location before its own. */
  private readonly callers: Int32Array;

  constructor(tree: CallTree) {
    [this.chainOf, this.callers] = [new Int32Array(tree.size), new Int32Array(tree.size)];
    for (let node = 1; node < tree.size; node++) {
      const parent = tree.parentOf(node);
      const isJoined =
        tree.rowOf(node).isInlined &&
        tree.rowOf(node).module === tree.rowOf(parent).module &&
        tree.frames.addressOf(tree.nameIdOf(parent)) === 0;
      this.chainOf[node] = this.chains.childById(isJoined ? this.chainOf[parent] : ROOT, tree.nameIdOf(node));
      this.callers[node] = isJoined ? this.callers[parent] : parent;
    }
  }

  /** Gives the locations of the stack that ends at a node and begins below `top`, innermost first. None of them is 0. */
  locationsOf(end: number, top: number = ROOT): number[] {
    const locations: number[] = [];
    for (let node = end; node > top; node = this.callers[node]) locations.push(this.chainOf[node]);
    return locations;
  }

  /** Gives the ids of a location's frames, innermost first. */
  framesOf(location: number): number[] {
    const ids: number[] = [];
    for (let at = location; at !== ROOT; at = this.chains.parentOf(at)) ids.push(this.chains.nameIdOf(at));
    return ids;
  }
}
