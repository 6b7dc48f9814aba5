import { CallTree, ROOT } from '../../profile/call-tree.js';
import { processFrames, TRUNCATED } from '../../profile/frames.js';
import type { CapturedProfile } from '../../profile/profile.js';
import type { Destination, Naming } from './series.js';

// The server's default limits.
const MAX_STACKS = 16_000;
/** It cuts the leaves off a deeper stack. */
const MAX_DEPTH = 1000;
/** It silently ignores a line of 64 KiB, and all that follow. */
const MAX_LINE_BYTES = 64_000;
/** It never accepts more than its burst of 2 MB, counted after it has converted the body to pprof. */
const MAX_PART_BYTES = 1_900_000;

// Upper bounds on what pprof spends beside the names.
const BYTES_PER_STACK = 32;
const BYTES_PER_FRAME = 3;
const BYTES_PER_NAME = 48;

/** The outer and the inner frames that fit in a line, with `[truncated]` between them. */
function shortened(frames: string[]): string[] {
  const fitting = (candidates: string[]): string[] => {
    let bytes = TRUNCATED.length;
    const kept = candidates.slice(0, MAX_DEPTH / 2 - 1);
    const over = kept.findIndex((frame) => {
      bytes += Buffer.byteLength(frame) + 1;
      return bytes > MAX_LINE_BYTES / 2;
    });
    return over < 0 ? kept : kept.slice(0, over);
  };
  const outer = fitting(frames);
  return [...outer, TRUNCATED, ...fitting(frames.slice(outer.length).reverse()).reverse()];
}

/** The stacks of one process, or of none. */
interface Owner extends Destination {
  /** The node whose frames `rootFrames` replace. */
  top: number;
  stacks: number[];
}

function ownersOf({ kind, host, tree, processes }: CapturedProfile, naming: Naming): Owner[] {
  const totals = tree.totals();
  const found = processes.map((process) => ({ process, top: tree.find(processFrames(process)) ?? ROOT }));
  const owners: Owner[] = [{ ...naming.destinationOf(kind, host), top: ROOT, stacks: [] }];
  const ownerOf = new Int32Array(tree.size);
  for (const { process, top } of found.sort((a, b) => totals[b.top] - totals[a.top])) {
    if (top === ROOT || totals[top] === 0) continue;
    const destination = naming.destinationOf(kind, host, process);
    ownerOf[top] = owners.push({ ...destination, top: destination.rootFrames ? top : ROOT, stacks: [] }) - 1;
  }
  for (let node = ROOT + 1; node < tree.size; node++) {
    ownerOf[node] ||= ownerOf[tree.parentOf(node)];
    if (tree.selfOf(node) > 0) owners[ownerOf[node]].stacks.push(node);
  }
  return owners.filter(({ stacks }) => stacks.length > 0);
}

interface Content {
  tree: CallTree;
  /** Of the encoded body. */
  maxBytes: number;
}

/** Copies stacks into trees of their own, one at a time, visiting each shared caller once a tree. */
class PartBuilder {
  private part = new CallTree();
  private stacks = 0;
  private bytes = 0;
  /** Source nodes and name ids map to the part's own where their stamp is the part's. */
  private stamp = 1;
  private readonly nodeStamps: Int32Array;
  private readonly nodes: Int32Array;
  private readonly nameStamps: Int32Array;
  private readonly nameIds: Int32Array;
  private readonly nameBytes: number[];
  private readonly lineBytes: Int32Array;
  private readonly depths: Int32Array;

  constructor(
    private readonly source: CallTree,
    private readonly asText: boolean,
    private readonly scale: number,
  ) {
    this.nodeStamps = new Int32Array(source.size);
    this.nodes = new Int32Array(source.size);
    this.nameStamps = new Int32Array(source.names.length);
    this.nameIds = new Int32Array(source.names.length);
    this.nameBytes = source.names.map((name) => Buffer.byteLength(name));
    this.lineBytes = new Int32Array(source.size);
    this.depths = new Int32Array(source.size);
    for (let node = ROOT + 1; node < source.size; node++) {
      this.lineBytes[node] = this.lineBytes[source.parentOf(node)] + this.nameBytes[source.nameIdOf(node)] + 1;
      this.depths[node] = this.depths[source.parentOf(node)] + 1;
    }
  }

  /** The parts that hold these owners' stacks. */
  *partsOf(owners: Owner[]): Generator<Content> {
    for (const { top, rootFrames = [], stacks } of owners) {
      const rootBytes = rootFrames.reduce((sum, frame) => sum + Buffer.byteLength(frame) + 1, 0);
      let root: number | undefined;
      for (const stack of stacks) {
        const lineBytes = this.lineBytes[stack] - this.lineBytes[top] + rootBytes;
        const depth = this.depths[stack] - this.depths[top] + rootFrames.length;
        const boundedLine = Math.min(lineBytes, MAX_LINE_BYTES);
        const boundedDepth = Math.min(depth, MAX_DEPTH);
        const knownBytes = BYTES_PER_STACK + Math.max(this.asText ? boundedLine : 0, boundedDepth * BYTES_PER_FRAME);
        const allNewBytes = boundedLine + boundedDepth * BYTES_PER_NAME;
        if (this.stacks === MAX_STACKS || this.bytes + knownBytes + allNewBytes > MAX_PART_BYTES) {
          yield this.finish();
          root = undefined;
        }
        if (root === undefined) {
          root = this.part.path(rootFrames);
          this.bytes += rootBytes + rootFrames.length * BYTES_PER_NAME;
        }
        let node: number;
        if (lineBytes <= MAX_LINE_BYTES && depth <= MAX_DEPTH) {
          node = this.copy(stack, top, root);
        } else {
          node = this.part.path(shortened([...rootFrames, ...this.source.framesOf(stack, top)]));
          this.bytes += allNewBytes;
        }
        this.part.add(node, this.source.selfOf(stack) * this.scale, this.source.eventsOf(stack));
        this.bytes += knownBytes;
        this.stacks++;
      }
    }
    yield this.finish();
  }

  private copy(node: number, top: number, root: number): number {
    if (node === top) return root;
    if (this.nodeStamps[node] !== this.stamp) {
      const nameId = this.source.nameIdOf(node);
      if (this.nameStamps[nameId] !== this.stamp) {
        this.nameStamps[nameId] = this.stamp;
        this.nameIds[nameId] = this.part.intern(this.source.names[nameId]);
        this.bytes += this.nameBytes[nameId] + BYTES_PER_NAME;
      }
      this.nodes[node] = this.part.childById(this.copy(this.source.parentOf(node), top, root), this.nameIds[nameId]);
      this.nodeStamps[node] = this.stamp;
    }
    return this.nodes[node];
  }

  private finish(): Content {
    const finished = { tree: this.part, maxBytes: this.bytes };
    this.part = new CallTree();
    this.stacks = 0;
    this.bytes = 0;
    this.stamp++;
    return finished;
  }
}

/** One upload's worth of a series. `index` counts the parts of that series from 0. */
export interface Part extends Content {
  series: string;
  index: number;
}

/** Divides a profile by series, and each series into parts within the server's limits. Weights are times `scale`. */
export function* splitProfile(profile: CapturedProfile, naming: Naming, asText: boolean, scale = 1): Generator<Part> {
  const bySeries = new Map<string, Owner[]>();
  for (const owner of ownersOf(profile, naming)) {
    if (!bySeries.get(owner.series)?.push(owner)) bySeries.set(owner.series, [owner]);
  }
  const builder = new PartBuilder(profile.tree, asText, scale);
  for (const [series, owners] of bySeries) {
    let index = 0;
    for (const content of builder.partsOf(owners)) yield { series, index: index++, ...content };
  }
}
