import { type ByteSource, PagedSource } from '../../base/byte-source.js';
import { FRAME_TYPE } from '../../linux/records.js';
import { CodeMapBuilder, OUTERMOST, oneFrame } from '../../profile/code-map.js';
import { CHECK_MASK, type CodeReader, mixCheck, type RuntimeFrame } from '../runtime.js';
import { textAt } from '../target-data.js';
import { readCompiledMethod } from './compiled-method.js';
import type { Layout } from './layout.js';
import { type Method, pathOfLine, readMethod, readNewObject } from './methods.js';

/** `enum hotspot_frame` in bpf/runtimes/hotspot/interpreter.h. */
export const HOTSPOT_FRAME = {
  interpreted: FRAME_TYPE.first_runtime,
  compiled: FRAME_TYPE.first_runtime + 1,
  stub: FRAME_TYPE.first_runtime + 2,
  newObject: FRAME_TYPE.first_runtime + 3,
};

/** What no longer matches a frame's check value gives no name rather than another's. */
export function jvmCodeReader(layout: Layout, memory: ByteSource): CodeReader {
  const [metadata, methods] = [new PagedSource(memory), new Map<number, Method>()];
  const methodAt = (address: number): Method => {
    const method = methods.get(address) ?? readMethod(metadata, layout, address);
    methods.set(address, method);
    return method;
  };
  return (frame) => {
    if (frame.type === HOTSPOT_FRAME.newObject) {
      const row = readNewObject(metadata, layout, frame.where, frame.check);
      return row && oneFrame(row);
    }
    return frame.type === HOTSPOT_FRAME.compiled
      ? readCompiledMethod(memory, layout, { address: frame.where, check: frame.check }, methodAt)
      : readUncompiled(memory, frame, methodAt);
  };
}

function readUncompiled(
  memory: ByteSource,
  { type, where, check }: RuntimeFrame,
  methodAt: (address: number) => Method,
) {
  if (type === HOTSPOT_FRAME.stub) {
    const name = textAt(memory, where);
    const isSame = (mixCheck(0, memory.read(where, 8)) & CHECK_MASK) === check;
    return isSame && name !== '' ? oneFrame({ kind: 'native', name, isRuntime: true }) : undefined;
  }
  const method = methodAt(where);
  const { row, starts, lines, check: found } = method;
  const code = new CodeMapBuilder(row);
  for (const [index, line] of lines.entries())
    code.until(starts[index + 1] ?? 2 ** 16, pathOfLine(code, OUTERMOST, method, line));
  return found === check ? code.build() : undefined;
}
