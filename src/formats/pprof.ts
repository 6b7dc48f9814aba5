import { gzipSync } from 'node:zlib';
import { type FunctionInput, type LocationInput, type MappingInput, Profile as Pprof, StringTable } from 'pprof-format';
import { speller } from '../analysis/flatten.js';
import { describeScope, describeTrust, summarize } from '../analysis/summary.js';
import type { CallTree } from '../profile/call-tree.js';
import { FrameTable } from '../profile/frame-table.js';
import { KINDS } from '../profile/kinds.js';
import { processRoots } from '../profile/process-roots.js';
import type { Profile } from '../profile/profile.js';
import { LocationChains } from './location-chains.js';
import { BASE_LABEL, INFERRED_WEIGHTS, OURS, PROFILE_FIELD, SAMPLE_TYPES, weightComment } from './pprof-types.js';
import { message, PbfWriter } from './protobuf.js';

/** A location's mapping spans all addresses, so that each is one of the file's own. */
class Locations {
  readonly mappings = new Map<string, MappingInput>();
  readonly functions = new Map<number, FunctionInput>();
  readonly locations: LocationInput[] = [];
  private readonly isAdded: Uint8Array;
  private readonly chains: LocationChains;
  private readonly texts = new FrameTable();
  private readonly textOf: (id: number) => number;

  constructor(
    private readonly tree: CallTree,
    private readonly strings: StringTable,
    private readonly namesModules: boolean,
  ) {
    this.textOf = speller(tree.frames, this.texts);
    this.chains = new LocationChains(tree);
    this.isAdded = new Uint8Array(tree.size);
  }

  /** Gives the locations of the stack that ends at a node, innermost first. */
  idsOf(end: number): number[] {
    const ids = this.chains.locationsOf(end);
    for (let index = 0; index < ids.length; index++) if (this.isAdded[ids[index]] === 0) this.add(ids[index]);
    return ids;
  }

  private add(id: number): void {
    const { strings } = this;
    const { frames } = this.tree;
    const frameIds = this.chains.framesOf(id);
    const line: { functionId: number; line: number }[] = [];
    for (const frameId of frameIds) {
      const functionId = frames.functionOf(frameId);
      const name = strings.dedup(this.texts.textOf(this.textOf(functionId)));
      this.functions.set(functionId, {
        id: functionId,
        name,
        filename: strings.dedup(frames.rowOf(functionId).file ?? ''),
        startLine: frames.startLineOf(functionId),
      });
      line.push({ functionId, line: frames.lineOf(frameId) });
    }
    const { kind, file, ...row } = frames.rowOf(frameIds[0]);
    const { module = '', buildId = '' } = this.namesModules ? row : {};
    const mapping = this.mappings.get(`${module}\0${buildId}`) ?? {
      id: this.mappings.size + 1,
      filename: strings.dedup(module),
      buildId: strings.dedup(buildId),
      hasFunctions: true,
    };
    this.mappings.set(`${module}\0${buildId}`, mapping);
    // pprof names a mapping by itself only if it claims none of these.
    mapping.hasFunctions &&= kind !== 'unnamed' || module === '';
    const hasLines = mapping.hasFunctions && (mapping.hasLineNumbers || !!file);
    Object.assign(mapping, { hasFilenames: hasLines, hasLineNumbers: hasLines, hasInlineFrames: hasLines });
    this.isAdded[id] = 1;
    this.locations.push({ id, mappingId: mapping.id, address: frames.addressOf(frameIds[0]), line });
  }
}

/** pprof takes the first for the program itself. */
const mappingRank = (key: string): number => (key[0] === '\0' ? 2 : /\.so[.\0]|^\[/.test(key) ? 1 : 0);

/** The indexes of a label's key and of its text in the table of strings. */
type Label = [key: number, text: number];

/** The numbers are those of `Sample` and `Label` in profile.proto. */
function writeSample(out: PbfWriter, locationIds: number[], values: number[], labels: Label[]): void {
  message(out, PROFILE_FIELD.sample, () => {
    out.writePackedVarint(1, locationIds);
    out.writePackedVarint(2, values);
    for (const [key, text] of labels)
      message(out, 3, () => {
        out.writeVarintField(1, key);
        out.writeVarintField(2, text);
      });
  });
}

interface PprofOptions {
  /**
   * Leaves out sample counts and files' names. Pyroscope would make a series of the counts, and try to name frames by
   * itself.
   */
  isBare?: boolean;
  notes?: string[];
  /** Each node's earlier weight, for a comparison. */
  before?: Float64Array;
}

/** Encodes a gzipped profile.proto. It holds whole numbers only, so fractional counts are rounded, keeping their sum. */
export function encodePprof(profile: Profile, { isBare = false, notes = [], before }: PprofOptions = {}): Buffer {
  const { tree, span, kind, host } = profile;
  const types = SAMPLE_TYPES[kind ?? 'foreign'];
  const events =
    kind && !before && (KINDS[kind].countsWaits || (!isBare && tree.eventTotals())) ? types.events : undefined;
  const strings = new StringTable();
  const valueType = ([type, unit]: [string, string]) => ({ type: strings.dedup(type), unit: strings.dedup(unit) });
  const locations = new Locations(tree, strings, !isBare);
  const labels = new Map<number, Label[]>();
  for (const [node, { service, namespace }] of processRoots(profile)) {
    const known = Object.entries({ service, namespace }).filter(([, text]) => text);
    labels.set(
      node,
      known.map(([key, text = '']) => [strings.dedup(key), strings.dedup(text)]),
    );
  }

  // Samples are nearly all of a profile, and the library would measure each of their numbers three times.
  const samples = new PbfWriter();
  const owners = new Int32Array(tree.size);
  for (const node of labels.keys()) owners[node] = node;
  tree.handDown(owners);
  const addSamples = (weightOf: (node: number) => number, labelsOf: (node: number) => Label[]) => {
    let remainder = 0;
    for (let node = 1; node < tree.size; node++) {
      if (weightOf(node) === 0 && !(events && tree.eventsOf(node))) continue;
      const exact = weightOf(node) * types.scale + remainder;
      const whole = Math.round(exact) || 0;
      remainder = exact - whole;
      const values = events ? [whole, Math.round(tree.eventsOf(node))] : [whole];
      writeSample(samples, locations.idsOf(node), values, labelsOf(node));
    }
  };
  addSamples(
    (node) => tree.selfOf(node),
    (node) => labels.get(owners[node]) ?? [],
  );
  if (before)
    addSamples(
      (node) => -before[node],
      () => [[strings.dedup(BASE_LABEL), strings.dedup('true')]],
    );

  const summary = summarize(profile);
  const comments = [
    describeScope(summary).join(', '),
    describeTrust(summary).join(', '),
    ...notes,
    ...INFERRED_WEIGHTS.flatMap((flaw) => (summary[flaw] > 0 ? weightComment(flaw, summary[flaw]) : [])),
    OURS + (host ?? ''),
  ];
  const encoded = new Pprof({
    sampleType: [valueType(types.value), ...(events ? [valueType([events, 'count'])] : [])],
    defaultSampleType: strings.dedup(types.value[0]),
    periodType: valueType(types.period),
    period: 1,
    mapping: [...locations.mappings].sort(([a], [b]) => mappingRank(a) - mappingRank(b)).map(([, mapping]) => mapping),
    location: locations.locations,
    function: [...locations.functions.values()],
    timeNanos: span && BigInt(Math.round(span.fromMs)) * 1_000_000n,
    durationNanos: BigInt(Math.max(0, Math.round(summary.measuredMs))) * 1_000_000n,
    comment: comments.map((comment) => strings.dedup(comment)),
    stringTable: strings,
  }).encode();
  return gzipSync(Buffer.concat([encoded, samples.finish()]));
}
