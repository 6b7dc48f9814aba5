import { type ByteSource, byPages } from '../../base/byte-source.js';
import { FRAME_TYPE } from '../../linux/records.js';
import { type CodeMap, CodeMapBuilder, OUTERMOST, oneFrame } from '../../profile/code-map.js';
import type { RuntimeFrame } from '../runtime.js';
import { CHECK_MASK, mixCheck } from '../runtime.js';
import { readCompiledMethod } from './compiled-method.js';
import type { Layout } from './layout.js';
import { readMethod } from './methods.js';
import { textAt } from './vm-structs.js';

/** `enum hotspot_frame` in bpf/runtimes/hotspot/interpreter.h. */
export const HOTSPOT_FRAME = {
  interpreted: FRAME_TYPE.first_runtime,
  compiled: FRAME_TYPE.first_runtime + 1,
  stub: FRAME_TYPE.first_runtime + 2,
};

/** What no longer matches a frame's check value gives no name rather than another's. */
export function readJvmCode(
  layout: Layout,
  memory: ByteSource,
  { type, where, check }: RuntimeFrame,
): CodeMap | undefined {
  const metadata = byPages(memory);
  if (type === HOTSPOT_FRAME.compiled) {
    return readCompiledMethod(memory, layout, { address: where, check }, (at) => readMethod(metadata, layout, at));
  }
  if (type === HOTSPOT_FRAME.stub) {
    const name = textAt(memory, where);
    const isSame = (mixCheck(0, memory.read(where, 8)) & CHECK_MASK) === check;
    return isSame && name !== '' ? oneFrame({ kind: 'native', name, isRuntime: true }) : undefined;
  }
  const { row, starts, lines, check: found } = readMethod(metadata, layout, where);
  const code = new CodeMapBuilder(row);
  for (const [index, line] of lines.entries())
    code.until(starts[index + 1] ?? 2 ** 16, code.path(OUTERMOST, row, line));
  return found === check ? code.build() : undefined;
}
