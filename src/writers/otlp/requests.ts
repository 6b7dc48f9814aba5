// Turns a profile into `ExportProfilesServiceRequest`s, with a resource for each process.
import { randomBytes } from 'node:crypto';
import { PbfWriter } from 'pbf';
import { packageManifest } from '../../base/package-files.js';
import { LocationChains } from '../../formats/location-chains.js';
import { SAMPLE_TYPES } from '../../formats/pprof-types.js';
import { ROOT } from '../../profile/call-tree.js';
import type { ProcessLabels } from '../../profile/frames.js';
import { ownersOf } from '../../profile/process-roots.js';
import type { CapturedProfile } from '../../profile/profile.js';
import { TIME } from '../../profile/times.js';
import { anyValue, Dictionary, message, numbers } from './dictionary.js';

/** Before compression. A Collector takes 20 MiB, and gRPC behind it 4. */
const MAX_REQUEST_BYTES = 2 << 20;
const MAX_TIMES_PER_SAMPLE = 10_000;
const THREAD = '[Thread]';

type Attributes = Record<string, string | number | undefined>;

interface Stack {
  node: number;
  /** The last of the frames that say whose stack it is. */
  top: number;
  /** Weights by the start of their slot of time. */
  slots?: Map<number, number>;
}

const nanoseconds = (timesMs: number[]): Buffer =>
  Buffer.from(BigUint64Array.from(timesMs, (timeMs) => BigInt(Math.round(timeMs)) * 1_000_000n).buffer);

/** By the semantic conventions. What belongs to no process is of the service `other`. */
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

function stacksByProcess(profile: CapturedProfile): Map<ProcessLabels | undefined, Stack[]> {
  const { tree, times, span } = profile;
  const slots = new Map<number, Map<number, number>>();
  for (let row = 0; times && row < times.count; row++) {
    const [node, atMs] = [times.get(row, TIME.node), Math.max(span.fromMs, times.get(row, TIME.atMs))];
    const own = slots.get(node) ?? new Map<number, number>();
    slots.set(node, own.set(atMs, (own.get(atMs) ?? 0) + times.get(row, TIME.weight)));
  }
  const ownerOf = ownersOf(profile);
  const found = new Map<ProcessLabels | undefined, Stack[]>();
  const tops = new Int32Array(tree.size);
  for (let node = ROOT + 1; node < tree.size; node++) {
    tops[node] = tree.rowOf(node).kind === 'owner' ? node : tops[tree.parentOf(node)];
    if (tree.selfOf(node) === 0) continue;
    const process = ownerOf(node);
    if (!found.has(process)) found.set(process, []);
    // A stack of no frames keeps its owner's.
    found
      .get(process)
      ?.push({ node, top: tops[node] === node ? tree.parentOf(node) : tops[node], slots: slots.get(node) });
  }
  return found;
}

class Request {
  private readonly out = new PbfWriter();
  private readonly dictionary: Dictionary;

  constructor(
    private readonly profile: CapturedProfile,
    chains: LocationChains,
  ) {
    this.dictionary = new Dictionary(profile.tree.frames, chains);
  }

  get isEmpty(): boolean {
    return this.out.pos === 0;
  }

  get isFull(): boolean {
    return this.out.pos + this.dictionary.bytes > MAX_REQUEST_BYTES;
  }

  /** Takes stacks off the list, as long as there is room. */
  addResource(attributes: Attributes, stacks: Stack[]): void {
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
        message(out, 2, () => this.addProfile(stacks));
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

  private addProfile(stacks: Stack[]): void {
    const { out, dictionary } = this;
    const { kind, span } = this.profile;
    const { value, period } = SAMPLE_TYPES[kind];
    const valueType = (texts: string[]) => numbers(texts.map((text) => dictionary.string(text)));
    message(out, 1, valueType(kind === 'offcpu' ? ['off_cpu', value[1]] : value));
    out.writeTag(3, 1);
    for (const half of new Uint32Array(nanoseconds([span.fromMs]).buffer)) out.writeFixed32(half);
    out.writeVarintField(4, Math.round(span.untilMs - span.fromMs) * 1e6);
    message(out, 5, valueType(period));
    out.writeVarintField(6, 1);
    // A receiver can tell by it that a request has come twice.
    out.writeBytesField(7, randomBytes(16));
    for (let stack = stacks.pop(); stack; stack = this.isFull ? undefined : stacks.pop()) this.addSample(stack);
  }

  private addSample({ node, top, slots }: Stack): void {
    const { dictionary } = this;
    const { tree, kind } = this.profile;
    const thread = tree.nameOf(top).startsWith(THREAD) && tree.nameOf(top).slice(THREAD.length);
    const timed = slots && slots.size <= MAX_TIMES_PER_SAMPLE ? [...slots].sort(([a], [b]) => a - b) : undefined;
    const weights = timed?.map(([, weight]) => weight) ?? [tree.selfOf(node)];
    message(this.out, 2, (out) => {
      out.writeVarintField(1, dictionary.stack(node, top));
      if (thread) out.writePackedVarint(2, [dictionary.attribute('thread.name', thread)]);
      out.writePackedVarint(
        4,
        weights.map((weight) => weight * SAMPLE_TYPES[kind].scale),
      );
      if (timed) out.writeBytesField(5, nanoseconds(timed.map(([atMs]) => atMs)));
    });
  }
}

/** `labels` are added to each resource. */
export function* requestsOf(profile: CapturedProfile, labels: Attributes): Generator<Uint8Array> {
  const chains = new LocationChains(profile.tree);
  let request = new Request(profile, chains);
  for (const [process, stacks] of stacksByProcess(profile)) {
    while (stacks.length > 0) {
      request.addResource({ ...attributesOf(process), 'host.name': profile.host, ...labels }, stacks);
      if (!request.isFull) continue;
      yield request.finish();
      request = new Request(profile, chains);
    }
  }
  if (!request.isEmpty) yield request.finish();
}
