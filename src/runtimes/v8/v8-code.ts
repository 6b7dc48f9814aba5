// Names the frames that bpf/runtimes/v8/v8.h records. What no longer matches a frame's check value gives no name.

import { readU64 } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import { FRAME_TYPE } from '../../linux/records.js';
import { type CodeMap, CodeMapBuilder, OUTERMOST, oneFrame } from '../../profile/code-map.js';
import type { FunctionRow } from '../../profile/frames.js';
import type { CodeReader, RuntimeFrame, TargetFiles } from '../runtime.js';
import { checkOf, Heap } from './heap.js';
import type { Layout } from './layout.js';
import {
  callsIn,
  type InterpretedFrame,
  jumpsIn,
  type MaglevFormat,
  type Place,
  stretchesOf,
  translationsIn,
} from './maglev.js';
import { instructionStarts, positionsIn, type SourcePosition, sourcePositionOf } from './positions.js';
import { SCRIPT, SCRIPTS, Script } from './scripts.js';

/** `enum v8_frame` and `enum v8_label` */
const [, BASELINE, OPTIMIZED, LABEL] = [0, 1, 2, 3].map((index) => FRAME_TYPE.first_runtime + index);
const LABELS: FunctionRow[] = [
  { kind: 'native', name: 'V8 builtin', isRuntime: true },
  { kind: 'javascript', name: '(regular expression)' },
  { kind: 'javascript', name: '(WebAssembly)' },
];

const FIRST_FIELD = 8;
const DEBUG_INFO_SCRIPT = 24;
/**
 * These fields of src/objects/scope-info.tq count in words after the map. From V8 12.9, the start comes before the
 * variables.
 */
const SCOPE = { flags: 0, locals: 2, earlyStart: 3, maxInlinedNames: 75, namedFlags: 3 << 12 };
const INLINING_BYTES = 16;
const MAX_INLINING_DEPTH = 64;
/**
 * These byte offsets are from src/objects/deoptimization-data.h: the fields that follow the inlining positions, and then
 * an exit's.
 */
const EXITS = { eager: 16, lazy: 24, first: 32 };
const EXIT = { translation: 8, offset: 16, bytes: 24 };
const MAX_CODE_BYTES = 4 << 20;
const MAX_NAME_CHARACTERS = 1024;
const END_OF_CODE = 2 ** 31 - 1;

export interface V8State {
  layout: Layout;
  /** Tells its scripts from those of other processes. */
  token: string;
}

interface JsFunction {
  row: FunctionRow;
  lineAt(offset: number): number;
  lineAtBytecode(offset: number): number;
}

class HeapReader {
  private readonly layout: Layout;
  private readonly functions = new Map<number, JsFunction>();

  constructor(
    private readonly state: V8State,
    private readonly heap: Heap,
    private readonly files?: TargetFiles,
  ) {
    this.layout = state.layout;
  }

  unoptimized({ where: shared, type, check }: RuntimeFrame): CodeMap | undefined {
    const { heap, layout } = this;
    const { walker } = layout;
    const scriptId = heap.smi(this.scriptOf(shared) + SCRIPT.id);
    if ((checkOf(scriptId, heap.int32(shared + walker.sharedLiteralId)) ^ type) !== check) return undefined;
    const { row, lineAt } = this.functionAt(shared);
    const code = new CodeMapBuilder(row);
    unlessMalformed(() => {
      const { bytecode, baseline } = this.codeOf(shared);
      if (!bytecode || (type === BASELINE && !baseline)) return;
      const instructions = heap.bytes(bytecode, walker.bytecodeHeader);
      const offsets = type === BASELINE && heap.bytes(heap.object(baseline + layout.codePositions));
      const starts = offsets && instructionStarts(offsets, instructions, layout.bytecodeSizes);
      const positions = this.positionsAt(bytecode + layout.bytecodePositions);
      for (const [index, { position }] of positions.entries()) {
        const next = positions[index + 1]?.from ?? instructions.length;
        const end = starts
          ? (starts.get(next) ?? (next === instructions.length && starts.size > 0 ? END_OF_CODE : 0))
          : next;
        code.until(end, code.path(OUTERMOST, row, lineAt(position.offset)));
      }
    });
    return code.build();
  }

  optimized({ where, check }: RuntimeFrame): CodeMap | undefined {
    const { heap, layout } = this;
    const { walker } = layout;
    const data = heap.object(where + walker.codeDeoptimization);
    if (checkOf(heap.smi(data + walker.deoptimizationId), heap.int32(where + walker.codeSize)) !== check)
      return undefined;
    const held = heap.object(data + walker.deoptimizationShared);
    const own = this.functionAt(walker.wrapsShared ? heap.object(held + FIRST_FIELD) : held);
    const calls = heap.bytes(heap.object(data + layout.deoptimizationInlining));
    const literals = heap.object(data + layout.deoptimizationLiterals);
    const code = new CodeMapBuilder(own.row);
    const inlined = new Map([[-1, { caller: OUTERMOST, callee: own }]]);
    const readCall = (inlining: number, depth: number) => {
      const at = inlining * INLINING_BYTES;
      if (at + INLINING_BYTES > calls.length || depth > MAX_INLINING_DEPTH)
        throw new FormatError('a call is not listed');
      const literal = calls.readInt32LE(at + 8);
      const callee = literal < 0 ? own : this.functionAt(heap.element(literals, literal));
      const call = { caller: pathOf(sourcePositionOf(readU64(calls, at)), depth + 1), callee };
      inlined.set(inlining, call);
      return call;
    };
    const pathOf = ({ offset, inlining }: SourcePosition, depth: number): number => {
      const { caller, callee } = inlined.get(Math.max(-1, inlining)) ?? readCall(inlining, depth);
      return code.path(caller, callee.row, callee.lineAt(offset));
    };
    const positions = this.positionsAt(where + layout.codePositions);
    const { maglev } = layout;
    if (positions.length === 0 && maglev) unlessMalformed(() => this.mapByExits(code, own, where, maglev));
    code.until(positions[0]?.from ?? 0, 0);
    for (let index = 0; index < positions.length; index++) {
      const end = positions[index + 1]?.from ?? END_OF_CODE;
      if (end > positions[index].from) code.until(end, pathOf(positions[index].position, 0));
    }
    return code.build();
  }

  private mapByExits(code: CodeMapBuilder, own: JsFunction, where: number, format: MaglevFormat): void {
    const { heap, layout } = this;
    const [start, size] = [heap.word(where + layout.walker.codeStart), heap.int32(where + layout.walker.codeSize)];
    if (size < 0 || size > MAX_CODE_BYTES) return;
    const exits = this.exitsOf(heap.object(where + layout.walker.codeDeoptimization), size, format);
    const points = [
      ...callsIn((at, length) => heap.memory.read(start + size + at, length), format, size),
      ...jumpsIn(heap.memory.read(start, size), (offset) => exits.has(offset), layout.isArm64),
    ];
    for (const { end, places } of stretchesOf(points, exits)) {
      const path = places.reduce((parent, { of, line }) => code.path(parent, of.row, line), OUTERMOST);
      code.until(end, places[0]?.of === own ? path : 0);
    }
  }

  /** The frames at each of the code's exits to the interpreter, by its offset. */
  private exitsOf(data: number, size: number, format: MaglevFormat): Map<number, Place<JsFunction>[]> {
    const { heap, layout } = this;
    const translations = translationsIn(heap.bytes(heap.object(data + layout.deoptimizationTranslations)), format);
    const literals = heap.object(data + layout.deoptimizationLiterals);
    const placeOf = ({ literal, offset }: InterpretedFrame): Place<JsFunction> => {
      const of = this.functionAt(heap.element(literals, literal));
      return { of, line: of.lineAtBytecode(offset) };
    };
    const fields = data + layout.deoptimizationInlining;
    const count = Math.min(heap.smi(fields + EXITS.eager) + heap.smi(fields + EXITS.lazy), size);
    const exits = new Map<number, Place<JsFunction>[]>();
    for (let index = 0, at = fields + EXITS.first; index < count; index++, at += EXIT.bytes) {
      const frames = translations.get(heap.smi(at + EXIT.translation)) ?? [];
      if (frames.length <= MAX_INLINING_DEPTH) exits.set(heap.smi(at + EXIT.offset), frames.map(placeOf));
    }
    return exits;
  }

  /** Each is 0 if the function has none. */
  private codeOf(shared: number): { bytecode: number; baseline: number } {
    const { heap } = this;
    const { codeType, codeDeoptimization, bytecodeType } = this.layout.walker;
    const data = heap.object(shared + FIRST_FIELD);
    const baseline = heap.typeOf(data) === codeType ? data : 0;
    const held = baseline ? heap.object(baseline + codeDeoptimization) : data;
    // With --interpreted-frames-native-stack, an InterpreterData holds the bytecode.
    const bytecode = heap.typeOf(held) === bytecodeType ? held : heap.object(held + FIRST_FIELD);
    return { bytecode: heap.typeOf(bytecode) === bytecodeType ? bytecode : 0, baseline };
  }

  private positionsAt(field: number) {
    return positionsIn(this.heap.bytes(this.heap.object(field)), this.layout.hasPositionFlags);
  }

  /** 0 for a built-in function. */
  private scriptOf(shared: number): number {
    const { heap } = this;
    const { sharedScript, debugInfoType, scriptType } = this.layout.walker;
    if (heap.typeOf(shared) !== this.layout.sharedType) throw new FormatError(`no function is at ${shared}`);
    const held = heap.object(shared + sharedScript);
    const script = heap.typeOf(held) === debugInfoType ? heap.object(held + DEBUG_INFO_SCRIPT) : held;
    return heap.typeOf(script) === scriptType ? script : 0;
  }

  /**
   * As `SharedFunctionInfo::DebugName` does, this gives a function's own name, or else the one that V8 inferred from an
   * assignment.
   */
  private nameAndStartOf(shared: number): { name: string; start: number } {
    const { heap, layout } = this;
    const scope = heap.object(shared + layout.sharedScopeInfo);
    if (heap.typeOf(scope) !== layout.scopeInfoType) throw new FormatError('a function is no longer compiled');
    const slot = (index: number) => scope + FIRST_FIELD + 8 * index;
    const isTopLevel = heap.int32(shared + layout.walker.sharedLiteralId) === 0;
    if (isTopLevel || !(heap.count(slot(SCOPE.flags)) & SCOPE.namedFlags)) return { name: '', start: 0 };
    const locals = heap.smi(slot(SCOPE.locals));
    const named = layout.scopeFirstVariable + (locals < SCOPE.maxInlinedNames ? locals : 1) + locals;
    const text = (index: number) => heap.text(heap.object(slot(index)), MAX_NAME_CHARACTERS);
    const start = heap.smi(slot(layout.scopeFirstVariable > SCOPE.earlyStart ? SCOPE.earlyStart : named + 3));
    return { name: text(named) || text(named + 2), start };
  }

  private functionAt(shared: number): JsFunction {
    const known = this.functions.get(shared);
    if (known) return known;
    const { heap } = this;
    const address = this.scriptOf(shared);
    const key = `${this.state.token} ${address} ${heap.smi(address + SCRIPT.id)}`;
    const script = SCRIPTS.get(key) ?? new Script(heap, address, this.layout.scriptSourceUrl, this.files);
    SCRIPTS.set(key, script);
    const { name, start } = this.nameAndStartOf(shared);
    const place = script.placeAt(start);
    if (this.layout.isUntested && !script.couldDefine(heap, name, start))
      throw new FormatError("a function is not where V8's earlier versions keep it");
    const anonymous = `(anonymous:${place ? `${place.line}:${place.column}` : start})`;
    const file = place?.file ?? script.file;
    let positions: ReturnType<typeof positionsIn> | undefined;
    const lines = new Map<number, number>();
    const found: JsFunction = {
      row: { kind: 'javascript', name: name ? script.nameOf(heap, name, start) : anonymous, file },
      lineAt(offset) {
        const known = lines.get(offset);
        if (known !== undefined) return known;
        const at = script.placeAt(offset);
        const line = at?.file === file ? at.line : 0;
        lines.set(offset, line);
        return line;
      },
      lineAtBytecode: (offset) => {
        if (!positions) {
          const { bytecode } = this.codeOf(shared);
          positions = bytecode ? this.positionsAt(bytecode + this.layout.bytecodePositions) : [];
        }
        const last = positions.findLast(({ from }) => from <= offset);
        return last ? found.lineAt(last.position.offset) : 0;
      },
    };
    this.functions.set(shared, found);
    return found;
  }
}

export function v8CodeReader(state: V8State, memory: ByteSource, files?: TargetFiles): CodeReader {
  let reader = new HeapReader(state, new Heap(memory), files);
  return (frame) => {
    if (frame.type === LABEL) return LABELS[frame.where / 8] && oneFrame(LABELS[frame.where / 8]);
    const read = () => (frame.type === OPTIMIZED ? reader.optimized(frame) : reader.unoptimized(frame));
    const code = unlessMalformed(read);
    if (code) return code;
    // What has moved since its page was read is found in its new place.
    reader = new HeapReader(state, new Heap(memory), files);
    return read();
  };
}
