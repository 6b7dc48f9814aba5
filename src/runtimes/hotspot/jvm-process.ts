import type { ByteSource } from '../../base/byte-source.js';
import { unlessMalformed } from '../../elf/elf-file.js';
import { FRAME_TYPE } from '../../linux/records.js';
import { frameName } from '../../profile/frames.js';
import type { RuntimeFrame, RuntimeProcess } from '../runtime.js';
import { CompiledMethod, readCompiledMethod } from './compiled-method.js';
import type { KnownCode } from './known-code.js';
import type { Layout } from './layout.js';
import { CHECK_MASK, mixCheck, readMethod } from './methods.js';
import { textAt } from './vm-structs.js';

/** `enum hotspot_frame` in bpf/runtimes/hotspot/interpreter.h. */
export const HOTSPOT_FRAME = {
  interpreted: FRAME_TYPE.first_runtime,
  compiled: FRAME_TYPE.first_runtime + 1,
  stub: FRAME_TYPE.first_runtime + 2,
};

/** Names one JVM's frames. What no longer matches a frame's check value gives no name rather than another's. */
export class JvmProcess implements RuntimeProcess {
  constructor(
    readonly layout: Buffer,
    private readonly fields: Layout,
    private readonly memory: ByteSource,
    private readonly known: KnownCode,
  ) {}

  prepare(frame: RuntimeFrame): void {
    this.codeOf(frame);
  }

  namesOf(frame: RuntimeFrame): readonly string[] {
    return this.codeOf(frame)?.framesAt(frame.offset) ?? [];
  }

  private codeOf(frame: RuntimeFrame): CompiledMethod | undefined {
    const known = this.known.get(this, frame.where, frame.check);
    if (known) return known;
    const code = unlessMalformed(() => this.read(frame));
    return code && this.known.add(this, frame.where, frame.check, code);
  }

  private read({ type, where, check }: RuntimeFrame): CompiledMethod | undefined {
    const { memory, fields } = this;
    if (type === HOTSPOT_FRAME.compiled) {
      return readCompiledMethod(
        memory,
        fields,
        { address: where, check },
        (at) => readMethod(memory, fields, at).frame,
      );
    }
    const found =
      type === HOTSPOT_FRAME.interpreted
        ? readMethod(memory, fields, where)
        : { frame: frameName(textAt(memory, where)), check: mixCheck(0, memory.read(where, 8)) & CHECK_MASK };
    return found.check === check && found.frame !== '' ? new CompiledMethod([found.frame]) : undefined;
  }
}
