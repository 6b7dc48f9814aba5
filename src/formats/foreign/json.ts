import * as v from 'valibot';
import { FormatError } from '../../base/errors.js';
import type { Profile } from '../../profile/profile.js';
import type { Source } from './adapter.js';
import { CpuProfile, readCpuProfile } from './cpuprofile.js';
import { readSpeedscope, Speedscope } from './speedscope.js';

/** By a key at the top. */
const OTHERS: Record<string, string> = {
  traceEvents: 'a Chrome trace',
  head: 'a V8 heap profile',
  snapshot: 'a V8 heap snapshot',
  threads: 'a Firefox profile',
  functions: 'the JSON of "stackprobe top" or "diff", which has no stacks',
};

function checked<Schema extends v.GenericSchema>(schema: Schema, json: unknown, format: string): v.InferOutput<Schema> {
  const result = v.safeParse(schema, json, { abortEarly: true });
  if (result.success) return result.output;
  throw new FormatError(`it seems to be ${format}, but ${v.getDotPath(result.issues[0])} is missing or wrong`);
}

export function readJson(text: string, source: Source): Profile {
  const { success, output } = v.safeParse(v.pipe(v.string(), v.parseJson()), text);
  if (!success) throw new FormatError('it seems to be JSON that is damaged or cut short');
  const has = (key: string) => Object.hasOwn(Object(output), key);
  if (has('profiles')) return readSpeedscope(checked(Speedscope, output, "speedscope's JSON"), source);
  const other = Object.keys(OTHERS).find(has);
  if (!other && has('nodes')) return readCpuProfile(checked(CpuProfile, output, 'a .cpuprofile'), source);
  throw new FormatError(`it seems to be ${other ? OTHERS[other] : 'JSON'}, and neither speedscope's nor a .cpuprofile`);
}
