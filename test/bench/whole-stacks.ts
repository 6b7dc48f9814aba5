// How many of each program's samples a profiler itself takes for whole, and how many show the runtime's own functions.
import { gunzipSync } from 'node:zlib';
import { sum } from '../agent/running-service.js';
import { attributesOf, fieldsOf, text, varints } from '../otlp/fields.js';
import { stackprobe } from '../support/cli.js';
import { Stacks } from '../support/recording.js';

const TIMESTAMP_BYTES = 8;

export async function ourSamples(folder, fromMs) {
  const range = ['--from', new Date(fromMs).toISOString(), '--until', new Date(fromMs + 3600_000).toISOString()];
  const { status, stdout, stderr } = await stackprobe(['render', '--output-dir', folder, ...range, '-o', '-']);
  if (status !== 0) throw new Error(stderr);
  return new Stacks(stdout).all.map(({ stack, weight }) => ({
    pid: Number(/^\[(\d+)\]/.exec(stack)?.[1]),
    weight,
    isWhole: !/\[(truncated|lost)\]/.test(stack),
    showsRuntime: /_\[(j|p|js)\]/.test(stack),
  }));
}

/** Of one request, gzipped and in base64. A walk that fails ends with a marker. */
export function otelSamples(message) {
  const {
    1: resources = [],
    2: [dictionary],
  } = fieldsOf(gunzipSync(Buffer.from(message, 'base64')));
  const { 2: locations, 6: attributes, 7: stacks } = fieldsOf(dictionary);
  const typeOf = (location) =>
    text(fieldsOf(fieldsOf(attributes[varints(fieldsOf(locations[location])[4][0])[0]])[2][0])[1][0]);
  return resources.map(fieldsOf).flatMap(({ 1: [resource], 2: [scope] }) =>
    fieldsOf(fieldsOf(scope)[2][0])[2]
      .map(fieldsOf)
      .map(({ 1: [stack] = [0], 5: timestamps }) => {
        const types = varints(fieldsOf(stacks[stack])[1]?.[0]).map(typeOf);
        return {
          pid: attributesOf(resource)['process.pid'],
          weight: sum(timestamps.map(({ length = TIMESTAMP_BYTES }) => length / TIMESTAMP_BYTES)),
          isWhole: !types.some((type) => type === 'abort-marker'),
          showsRuntime: types.some((type) => /^(jvm|cpython|v8js)$/.test(type)),
        };
      }),
  );
}

/** In percent, for each name in `pids`. */
export function sharesOf(samples, pids) {
  const shares = (name, pid) => {
    const own = samples.filter((sample) => sample.pid === pid);
    if (own.length === 0) throw new Error(`the ${name} program has no samples`);
    const weightOf = (some) => sum(some.map(({ weight }) => weight));
    const share = (key) => ((100 * weightOf(own.filter((sample) => sample[key]))) / weightOf(own)).toFixed(1);
    return { weight: weightOf(own), whole: share('isWhole'), showsRuntime: share('showsRuntime') };
  };
  return Object.fromEntries(Object.entries(pids).map(([name, pid]) => [name, shares(name, pid)]));
}
