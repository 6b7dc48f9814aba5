import { gzipSync } from 'node:zlib';
import { Profile as Pprof, type SampleInput, StringTable } from 'pprof-format';
import { describeScope, describeTrust, summarize } from '../profile/analysis/summary.js';
import { ROOT } from '../profile/call-tree.js';
import type { KindName } from '../profile/kinds.js';
import type { Profile } from '../profile/profile.js';

interface SampleTypes {
  value: [type: string, unit: string];
  /** From the profile's unit to pprof's. */
  scale: number;
  waits?: string;
  period: [type: string, unit: string];
}

/** The names that Go's own profiles use, where it has the like. */
const SAMPLE_TYPES: Record<KindName | 'foreign', SampleTypes> = {
  oncpu: { value: ['cpu', 'nanoseconds'], scale: 1000, period: ['cpu', 'nanoseconds'] },
  offcpu: { value: ['wall', 'nanoseconds'], scale: 1000, waits: 'waits', period: ['wall', 'nanoseconds'] },
  io: { value: ['delay', 'nanoseconds'], scale: 1000, waits: 'contentions', period: ['contentions', 'count'] },
  mem: { value: ['alloc_space', 'bytes'], scale: 1, period: ['space', 'bytes'] },
  memleak: { value: ['inuse_space', 'bytes'], scale: 1, period: ['space', 'bytes'] },
  foreign: { value: ['samples', 'count'], scale: 1, period: ['samples', 'count'] },
};

/** A gzipped profile.proto. It holds whole numbers only, so fractional counts are rounded, keeping their sum. */
export function encodePprof(profile: Profile): Buffer {
  const { tree, span } = profile;
  const types = SAMPLE_TYPES[profile.kind ?? 'foreign'];
  const strings = new StringTable();
  const valueType = ([type, unit]: [string, string]) => ({ type: strings.dedup(type), unit: strings.dedup(unit) });

  // A name id serves as the id of both the function and its one location.
  const sample: SampleInput[] = [];
  const used = new Set<number>();
  let remainder = 0;
  for (let node = 1; node < tree.size; node++) {
    if (tree.selfOf(node) === 0 && tree.waitsOf(node) === 0) continue;
    const locationId: number[] = [];
    for (let at = node; at !== ROOT; at = tree.parentOf(at)) locationId.push(tree.nameIdOf(at));
    for (const id of locationId) used.add(id);
    const exact = tree.selfOf(node) * types.scale + remainder;
    const whole = Math.round(exact) || 0;
    remainder = exact - whole;
    const value = Number.isSafeInteger(whole) ? whole : BigInt(whole);
    sample.push({ locationId, value: types.waits ? [value, Math.round(tree.waitsOf(node))] : [value] });
  }

  const summary = summarize(profile);
  const encoded = new Pprof({
    sampleType: [valueType(types.value), ...(types.waits ? [valueType([types.waits, 'count'])] : [])],
    defaultSampleType: strings.dedup(types.value[0]),
    periodType: valueType(types.period),
    period: 1,
    sample,
    mapping: [{ id: 1, hasFunctions: true }],
    location: [...used].map((id) => ({ id, mappingId: 1, line: [{ functionId: id }] })),
    function: [...used].map((id) => ({ id, name: strings.dedup(tree.names[id]) })),
    timeNanos: span && BigInt(Math.round(span.fromMs)) * 1_000_000n,
    durationNanos: BigInt(Math.max(0, Math.round(summary.measuredMs))) * 1_000_000n,
    comment: [describeScope(summary), describeTrust(summary)].map((parts) => strings.dedup(parts.join(', '))),
    stringTable: strings,
  }).encode();
  return gzipSync(encoded);
}
