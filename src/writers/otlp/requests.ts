// Turns a profile into `ExportProfilesServiceRequest`s, with a resource for each process.
import { randomBytes } from 'node:crypto';
import { PbfWriter } from 'pbf';
import { packageManifest } from '../../base/package-files.js';
import { LocationChains } from '../../formats/location-chains.js';
import { SAMPLE_TYPES } from '../../formats/pprof-types.js';
import { message } from '../../formats/protobuf.js';
import type { Aggregation } from '../../profile/aggregation.js';
import { ROOT } from '../../profile/call-tree.js';
import type { ProcessLabels } from '../../profile/frames.js';
import { KINDS } from '../../profile/kinds.js';
import { ownersOf } from '../../profile/process-roots.js';
import type { CapturedProfile } from '../../profile/profile.js';
import { TIME } from '../../profile/times.js';
import { anyValue, Dictionary, numbers } from './dictionary.js';

/**
 * A request may be this large before compression. A Collector takes 20 MiB, and gRPC behind it 4. Pyroscope never takes a
 * profile of over 2 MB as pprof, which holds the names from the request, and for each sample its whole stack and its
 * mappings.
 */
const MAX_REQUEST_BYTES = 1 << 20;
const PPROF_BYTES = { ofSamples: 800_000, perSample: 100, perLocation: 3 };
const THREAD = '[Thread]';

type Attributes = Record<string, string | number | undefined>;
type ValueType = [type: string, unit: string];

/** What fell on one stack in one slot of time. */
interface Sample {
  node: number;
  /** The last of the frames that say whose stack it is. */
  top: number;
  /** A level has none. */
  atMs?: number;
  value: number;
}

/** One process's samples, and what their values mean. */
interface Measure {
  samples: Sample[];
  type: ValueType;
  period?: { type: ValueType; length: number };
}

const nanoseconds = (timeMs: number): Buffer =>
  Buffer.from(BigUint64Array.of(BigInt(Math.round(timeMs)) * 1_000_000n).buffer);

/** These follow the semantic conventions. What belongs to no process is of the service `other`. */
function attributesOf(process: ProcessLabels | undefined): Attributes {
  const { service = 'other', pid, comm, namespace, pod, container } = process ?? {};
  return {
    'service.name': service,
    'process.pid': pid || undefined,
    'process.executable.name': comm,
    'k8s.namespace.name': namespace,
    'k8s.pod.name': pod,
    [pod ? 'k8s.container.name' : 'container.name']: container,
  };
}

/** The samples' values are weights, in the profile's unit. */
function samplesByProcess(profile: CapturedProfile): Map<ProcessLabels | undefined, Sample[]> {
  const { tree, times, span } = profile;
  const slots = new Map<number, Map<number, number>>();
  for (let row = 0; times && row < times.count; row++) {
    const [node, atMs] = [times.get(row, TIME.node), Math.max(span.fromMs, times.get(row, TIME.atMs))];
    const own = slots.get(node) ?? new Map<number, number>();
    slots.set(node, own.set(atMs, (own.get(atMs) ?? 0) + times.get(row, TIME.weight)));
  }
  const ownerOf = ownersOf(profile);
  const found = new Map<ProcessLabels | undefined, Sample[]>();
  const tops = new Int32Array(tree.size);
  for (let node = ROOT + 1; node < tree.size; node++) {
    tops[node] = tree.rowOf(node).kind === 'owner' ? node : tops[tree.parentOf(node)];
    if (tree.selfOf(node) === 0) continue;
    const samples = found.get(ownerOf(node)) ?? [];
    found.set(ownerOf(node), samples);
    // A stack of no frames keeps its owner's.
    const top = tops[node] === node ? tree.parentOf(node) : tops[node];
    const whole = [KINDS[profile.kind].isLevel ? undefined : span.fromMs, tree.selfOf(node)] as const;
    for (const [atMs, value] of slots.get(node) ?? [whole]) samples.push({ node, top, atMs, value });
  }
  return found;
}

const totalOf = (samples: Sample[]): number => samples.reduce((sum, { value }) => sum + value, 0);

/** Gives the samples the values that OpenTelemetry's own profiler sends, for the kinds that it has. */
function measureOf({ kind, tree, accounting }: CapturedProfile, samples: Sample[]): Measure {
  const { value: type, period, scale } = SAMPLE_TYPES[kind];
  for (const sample of samples) sample.value *= scale;
  if (kind === 'offcpu') return { samples, type: ['off_cpu', type[1]] };
  if (kind !== 'oncpu') return { samples, type, period: { type: period, length: 1 } };
  // The sampler's period varies, and a profile has only one. Each process gets the one that makes its total right.
  const [totalNs, meanPeriodNs] = [totalOf(samples), (scale * tree.total) / (accounting.samples || tree.total)];
  for (const sample of samples) sample.value = Math.max(1, Math.round(sample.value / meanPeriodNs));
  const length = Math.round(totalNs / totalOf(samples));
  return { samples, type: ['samples', 'count'], period: { type: period, length } };
}

class Request {
  private readonly out = new PbfWriter();
  private readonly dictionary: Dictionary;

  constructor(
    private readonly profile: CapturedProfile,
    private readonly chains: LocationChains,
    htlHashOf: Aggregation['htlHashOf'],
  ) {
    this.dictionary = new Dictionary(profile.tree.frames, chains, htlHashOf);
  }

  get isEmpty(): boolean {
    return this.out.pos === 0;
  }

  get isFull(): boolean {
    return this.out.pos + this.dictionary.bytes > MAX_REQUEST_BYTES;
  }

  /** Takes samples off the list, as long as there is room. `part` counts a process's profiles from 0. */
  addResource(attributes: Attributes, measure: Measure, part: number): void {
    const { out } = this;
    message(out, 1, () => {
      message(out, 1, () => {
        for (const [key, value] of Object.entries(attributes)) if (value) this.addKeyValue(key, value);
      });
      message(out, 2, () => {
        message(out, 1, () => {
          out.writeStringField(1, 'stackprobe');
          out.writeStringField(2, packageManifest().version);
        });
        message(out, 2, () => this.addProfile(measure, part));
      });
    });
  }

  finish(): Uint8Array {
    this.out.writeBytesField(2, this.dictionary.finish());
    return this.out.finish();
  }

  private addKeyValue(key: string, value: string | number): void {
    message(this.out, 1, (out) => {
      out.writeStringField(1, key);
      message(out, 2, anyValue(value));
    });
  }

  private addProfile({ samples, type, period }: Measure, part: number): void {
    const { out, dictionary } = this;
    const valueType = (texts: string[] = []) => numbers(texts.map((text) => dictionary.string(text)));
    // Pyroscope may take two profiles of one process at one time for a retry, and drop one.
    const fromMs = Math.round(this.profile.span.fromMs) - part;
    message(out, 1, valueType(type));
    out.writeTag(3, 1);
    for (const half of new Uint32Array(nanoseconds(fromMs).buffer)) out.writeFixed32(half);
    out.writeVarintField(4, (Math.round(this.profile.span.untilMs) - fromMs) * 1e6);
    message(out, 5, valueType(period?.type));
    if (period) out.writeVarintField(6, period.length);
    // A receiver can tell by it that a request has come twice.
    out.writeBytesField(7, randomBytes(16));
    let room = PPROF_BYTES.ofSamples;
    // The samples of one stack follow each other.
    let last = { node: ROOT as number, stack: 0, depth: 0 };
    for (let sample = samples.pop(); sample; sample = this.isFull || room < 0 ? undefined : samples.pop()) {
      if (sample.node !== last.node) {
        const locations = this.chains.locationsOf(sample.node, sample.top);
        last = { node: sample.node, stack: dictionary.stack(locations), depth: locations.length };
      }
      room -= PPROF_BYTES.perSample + PPROF_BYTES.perLocation * last.depth;
      this.addSample(sample, last.stack);
    }
  }

  /** It has one value, since Pyroscope refuses several, and a time, since Elasticsearch counts no sample without. */
  private addSample({ top, atMs, value }: Sample, stack: number): void {
    const owner = this.profile.tree.nameOf(top);
    const thread = owner.startsWith(THREAD) && this.dictionary.attribute('thread.name', owner.slice(THREAD.length));
    message(this.out, 2, (out) => {
      out.writeVarintField(1, stack);
      if (thread) out.writePackedVarint(2, [thread]);
      out.writePackedVarint(4, [value]);
      if (atMs !== undefined) out.writeBytesField(5, nanoseconds(atMs));
    });
  }
}

/** `labels` are added to each resource. */
export function* requestsOf(
  profile: CapturedProfile,
  labels: Attributes,
  htlHashOf?: Aggregation['htlHashOf'],
): Generator<Uint8Array> {
  const chains = new LocationChains(profile.tree);
  let request = new Request(profile, chains, htlHashOf);
  for (const [process, samples] of samplesByProcess(profile)) {
    const measure = measureOf(profile, samples);
    for (let part = 0; samples.length > 0; part++) {
      request.addResource({ ...attributesOf(process), 'host.name': profile.host, ...labels }, measure, part);
      if (!request.isFull) continue;
      yield request.finish();
      request = new Request(profile, chains, htlHashOf);
    }
  }
  if (!request.isEmpty) yield request.finish();
}
