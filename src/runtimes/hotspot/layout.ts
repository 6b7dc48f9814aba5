import type { ByteSource } from '../../base/byte-source.js';
import type { VmStructs } from './vm-structs.js';

/** The walker reads a blob's header in one piece of this size: `BLOB_HEADER_BYTES` in bpf/runtimes/hotspot/code.h. */
export const BLOB_HEADER_BYTES = 384;
const MAX_FIELD_OFFSET = 4096;
/** A JDK that is newer than this is read by what it says of itself, and its debug information is checked more. */
const NEWEST_TESTED_JDK = 25;
/** With this flag, the compilers describe all of their code, and not only its calls and safepoints. */
export const DESCRIBES_ALL_CODE = 'DebugNonSafepoints';

/**
 * A place in an nmethod: the pointer at `base`, or else the nmethod's own address, plus the 32-bit number at
 * `offset`, plus the 16-bit number at `shortOffset`.
 */
export interface NmethodPart {
  base?: number;
  offset?: number;
  shortOffset?: number;
}

/** The JVM is not one that can be read, as opposed to its memory being unreadable for now. */
export class UnknownLayout extends Error {}

export type Layout = ReturnType<typeof layoutOf>;

/** Looks up the first of these names that the JVM has. */
export function lookUp(structs: VmStructs, ...names: string[]): number {
  for (const name of names) {
    const value = structs.get(name);
    if (value !== undefined) return value;
  }
  throw new UnknownLayout(`it does not describe ${names[0]}`);
}

function offsetIn(structs: VmStructs, limit: number, names: string[]): number {
  const offset = lookUp(structs, ...names);
  if (offset > limit) throw new UnknownLayout(`${names[0]} is at ${offset}, past the limit of ${limit}`);
  return offset;
}

/** JDK 8 has one code heap, and gives the version of HotSpot instead of its own. */
function jdkVersion(structs: VmStructs, memory: ByteSource): number {
  if (structs.has('CodeCache::_heap')) return 8;
  return memory.read(lookUp(structs, 'Abstract_VM_Version::_vm_major_version'), 4).readInt32LE(0);
}

/** JDK 23 moved the debug information out of the code cache, and JDK 25 the methods that it refers to. */
function debugInfoParts(
  structs: VmStructs,
): Record<'pcs' | 'pcsEnd' | 'scopes' | 'scopesEnd' | 'methods', NmethodPart> {
  const field = (name: string) =>
    offsetIn(
      structs,
      BLOB_HEADER_BYTES - 8,
      ['nmethod', 'CompiledMethod', 'CodeBlob'].map((type) => `${type}::${name}`),
    );
  const part = (base: string | undefined, offset?: string): NmethodPart => ({
    base: base === undefined ? undefined : field(base),
    offset: offset === undefined ? undefined : field(offset),
  });
  if (structs.has('nmethod::_immutable_data')) {
    return {
      pcs: part('_immutable_data', '_scopes_pcs_offset'),
      pcsEnd: part('_immutable_data', '_scopes_data_offset'),
      scopes: part('_immutable_data', '_scopes_data_offset'),
      scopesEnd: part('_immutable_data', '_immutable_data_size'),
      methods: structs.has('CodeBlob::_mutable_data')
        ? part('_mutable_data', '_relocation_size')
        : { ...part(undefined, '_data_offset'), shortOffset: field('_metadata_offset') },
    };
  }
  return {
    pcs: part(undefined, '_scopes_pcs_offset'),
    pcsEnd: part(undefined, '_dependencies_offset'),
    scopes: structs.has('nmethod::_scopes_data_offset')
      ? part(undefined, '_scopes_data_offset')
      : part('_scopes_data_begin'),
    scopesEnd: part(undefined, '_scopes_pcs_offset'),
    methods: part(undefined, '_metadata_offset'),
  };
}

/** Where this JVM keeps what the walker and the names need. A JVM that lacks any of it is an `UnknownLayout`. */
export function layoutOf(structs: VmStructs, memory: ByteSource, machine: string = process.arch) {
  const field = (...names: string[]) => offsetIn(structs, MAX_FIELD_OFFSET, names);
  const header = (...names: string[]) => offsetIn(structs, BLOB_HEADER_BYTES - 8, names);
  const jdk = jdkVersion(structs, memory);
  const flag = structs.get(DESCRIBES_ALL_CODE);
  return {
    jdk,
    isUntested: jdk > NEWEST_TESTED_JDK,
    isArm64: machine === 'arm64',
    describesAllCode: flag !== undefined && memory.read(flag, 1)[0] !== 0,
    blockHeaderBytes: header('HeapBlock'),
    blockUsed: offsetIn(structs, header('HeapBlock') - 1, ['HeapBlock::Header::_used']),
    blobName: header('CodeBlob::_name'),
    blobSize: header('CodeBlob::_size'),
    blobCode: header('CodeBlob::_code_offset', 'CodeBlob::_code_begin'),
    hasCodeOffset: structs.has('CodeBlob::_code_offset'),
    blobFrameWords: header('CodeBlob::_frame_size'),
    blobFrameComplete: header('CodeBlob::_frame_complete_offset'),
    nmethodEntry: header('nmethod::_verified_entry_offset', 'nmethod::_verified_entry_point'),
    hasEntryOffset: structs.has('nmethod::_verified_entry_offset'),
    nmethodStubs: header('nmethod::_stub_offset'),
    nmethodOriginalPc: header('nmethod::_orig_pc_offset'),
    nmethodCompileId: header('nmethod::_compile_id'),
    nmethodMethod: header('nmethod::_method', 'CompiledMethod::_method'),
    nmethodBytes: offsetIn(structs, BLOB_HEADER_BYTES, ['nmethod']),
    ...debugInfoParts(structs),
    pcDescBytes: field('PcDesc'),
    pcDescOffset: offsetIn(structs, field('PcDesc') - 4, ['PcDesc::_pc_offset']),
    pcDescScope: offsetIn(structs, field('PcDesc') - 4, ['PcDesc::_scope_decode_offset']),
    methodConst: field('Method::_constMethod'),
    constPool: field('ConstMethod::_constants'),
    constNameIndex: field('ConstMethod::_name_index'),
    constMethodBytes: field('ConstMethod'),
    constCodeSize: field('ConstMethod::_code_size'),
    constFlags: field('ConstMethod::_flags', 'ConstMethod::_flags._flags'),
    // JDK 15 moved it from the class to its constant pool.
    sourceFileIndex: field('ConstantPool::_source_file_name_index', 'InstanceKlass::_source_file_name_index'),
    isSourceFileInPool: structs.has('ConstantPool::_source_file_name_index'),
    poolHolder: field('ConstantPool::_pool_holder'),
    poolTags: field('ConstantPool::_tags'),
    poolEntries: field('ConstantPool'),
    className: field('Klass::_name'),
    symbolLength: offsetIn(structs, 6, ['Symbol::_length']),
    symbolBody: offsetIn(structs, 8, ['Symbol::_body']),
    // The reference count follows the length where that comes first, and otherwise comes first itself.
    symbolMask: structs.get('Symbol::_length') === 0 ? 0x0000ffff : 0xffff0000,
  };
}
