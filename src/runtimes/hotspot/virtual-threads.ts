// Where a virtual thread's frames are in the heap. The JVM does not describe this for debuggers, so it comes from
// variables in libjvm.so's full symbol table: see OpenJDK's src/hotspot/share/runtime/continuationJavaClasses.hpp.
import type { ByteSource } from '../../base/byte-source.js';
import { type VmStructs, wordAt } from './vm-structs.js';

const member = (type: string, name: string): string => `_ZN${type.length}${type}${name.length}${name}E`;
const chunkField = (name: string): string => member('jdk_internal_vm_StackChunk', `_${name}_offset`);

const VARIABLES = {
  returnBarrier: member('StubRoutines', '_cont_returnBarrier'),
  entryReturn: member('ContinuationEntry', '_return_pc'),
  tail: member('jdk_internal_vm_Continuation', '_tail_offset'),
  stack: member('InstanceStackChunkKlass', '_offset_of_stack'),
  parent: chunkField('parent'),
  sp: chunkField('sp'),
  bottom: chunkField('bottom'),
  isCompressed: 'UseCompressedOops',
};
/** These are flags of the JVM. Only JDK 21 to 23 have the second, as only they also have a ZGC without generations. */
const [USES_ZGC, IS_GENERATIONAL] = ['UseZGC', 'ZGenerational'];
export const VIRTUAL_THREAD_SYMBOLS = [...Object.values(VARIABLES), USES_ZGC, IS_GENERATIONAL];

/** The last fields of `struct hotspot_layout`, in its order. `structs` also has the addresses of those symbols. */
export function virtualThreadFields(structs: VmStructs, memory: ByteSource) {
  const isKnown = Object.values(VARIABLES).every((name) => structs.has(name));
  const addressOf = (name: string) => (isKnown ? structs.get(name) : undefined);
  const [word, number] = [wordAt, (source: ByteSource, at: number) => source.read(at, 4).readUInt32LE(0)].map(
    (read) => (address?: number) => (address === undefined ? 0 : read(memory, address)),
  );
  const isOn = (flag: string) => number(addressOf(flag)) % 256 !== 0;
  const isCompressed = isOn(VARIABLES.isCompressed);
  const ofReferences = (name: string) =>
    isCompressed
      ? (addressOf(`CompressedOops::${name}`) ?? addressOf(`CompressedOops::_narrow_oop.${name}`))
      : undefined;
  return {
    returnBarrier: word(addressOf(VARIABLES.returnBarrier)),
    entryReturnVariable: addressOf(VARIABLES.entryReturn) ?? 0,
    hasColouredReferences: Number(isOn(USES_ZGC) && (!structs.has(IS_GENERATIONAL) || isOn(IS_GENERATIONAL))),
    referenceMask: isCompressed ? 2 ** 32 - 1 : 2 ** 48 - 1,
    referenceBase: word(ofReferences('_base')),
    referenceShift: number(ofReferences('_shift')),
    continuationTail: number(addressOf(VARIABLES.tail)),
    chunkParent: number(addressOf(VARIABLES.parent)),
    chunkSp: number(addressOf(VARIABLES.sp)),
    chunkBottom: number(addressOf(VARIABLES.bottom)),
    chunkStack: number(addressOf(VARIABLES.stack)),
  };
}
