import type { ByteSource } from '../../base/byte-source.js';
import { FRAME_TYPE } from '../../linux/records.js';
import { frameName } from '../../profile/frames.js';
import { type CodeMap, oneFrame } from '../code-map.js';
import type { RuntimeFrame } from '../runtime.js';
import { readCompiledMethod } from './compiled-method.js';
import type { Layout } from './layout.js';
import { CHECK_MASK, mixCheck, readMethod } from './methods.js';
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
  if (type === HOTSPOT_FRAME.compiled) {
    return readCompiledMethod(memory, layout, { address: where, check }, (at) => readMethod(memory, layout, at).frame);
  }
  const found =
    type === HOTSPOT_FRAME.interpreted
      ? readMethod(memory, layout, where)
      : { frame: frameName(textAt(memory, where)), check: mixCheck(0, memory.read(where, 8)) & CHECK_MASK };
  return found.check === check && found.frame !== '' ? oneFrame(found.frame) : undefined;
}
