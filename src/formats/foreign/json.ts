import * as v from 'valibot';
import { FormatError } from '../../base/errors.js';
import type { Profile } from '../../profile/profile.js';
import type { Source } from './adapter.js';
import { CpuProfile, fromOlderForm, OlderCpuProfile, readCpuProfile } from './cpuprofile.js';
import { readSpeedscope, Speedscope } from './speedscope.js';

const BY_SPEEDSCOPE = 'open it in speedscope, and give what that exports';
const CHROME_TRACE = `a Chrome trace; ${BY_SPEEDSCOPE}`;

/** Other tools' JSON is known by a key at its top. */
const OTHERS: Record<string, string> = {
  traceEvents: CHROME_TRACE,
  head: 'a V8 heap profile, which is not read',
  snapshot: 'a V8 heap snapshot, which is not read',
  threads: `a Firefox Profiler's profile; ${BY_SPEEDSCOPE}`,
  functions: 'the JSON of "stackprobe top" or "diff", which has no stacks',
};
/** These formats are known by how they begin, since they need not be one whole value. */
const STREAMS: [RegExp, string][] = [
  [/^\s*\[.*"ph"\s*:/s, CHROME_TRACE],
  [/^\s*\{"type": ?"(attached_probes|map)"/, 'bpftrace\'s JSON; run it without "-f json"'],
];

function checked<Schema extends v.GenericSchema>(schema: Schema, json: unknown, format: string): v.InferOutput<Schema> {
  const result = v.safeParse(schema, json, { abortEarly: true });
  if (result.success) return result.output;
  throw new FormatError(`it seems to be ${format}, but ${v.getDotPath(result.issues[0])} is missing or wrong`);
}

export function readJson(text: string, source: Source): Profile {
  const [, stream] = STREAMS.find(([start]) => start.test(text.slice(0, 4096))) ?? [];
  if (stream) throw new FormatError(`it seems to be ${stream}`);
  const { success, output } = v.safeParse(v.pipe(v.string(), v.parseJson()), text);
  if (!success) throw new FormatError('it seems to be JSON that is damaged or cut short');
  const has = (key: string) => Object.hasOwn(Object(output), key);
  if (has('profiles')) return readSpeedscope(checked(Speedscope, output, "speedscope's JSON"), source);
  if (has('head') && has('startTime'))
    return readCpuProfile(fromOlderForm(checked(OlderCpuProfile, output, 'a .cpuprofile')), source);
  const other = Object.keys(OTHERS).find(has);
  if (!other && has('nodes')) return readCpuProfile(checked(CpuProfile, output, 'a .cpuprofile'), source);
  throw new FormatError(`it seems to be ${other ? OTHERS[other] : "JSON, and neither speedscope's nor a .cpuprofile"}`);
}
