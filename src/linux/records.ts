// The layouts and numbers in bpf/records.h, which explains them. A test compares the two.

export const CONTROL = {
  bytes: 144,
  epoch: 0,
  flags: 4,
  pid_namespace: 8,
  own_pid: 12,
  max_depth: 16,
  kernel_walker_depth: 20,
  early_swap_entries: 24,
  page_shift: 28,
  revision: 32,
  improvements: 36,
  cpus: 40,
  young_seconds: 44,
  address_mask: 48,
  waits_from_ns: 56,
  unlisted_from_ns: 64,
  unlisted_until_ns: 72,
  fault_sample_bytes: 80,
  allocation_sample_bytes: 88,
  origin_a_ns: 96,
  origin_b_ns: 104,
  short_wait_ns: 112,
  long_wait_ns: 120,
  timer_code_start: 128,
  timer_code_end: 136,
} as const;
export const PROCESS_KEY = { bytes: 16, start_ns: 0, pid: 8, exec_count: 12 } as const;
export const PROCESS = { bytes: 88, key: 0, allocator_calls: 16 } as const;
export const FRAME = { bytes: 16, where: 0, offset: 8, tag: 12 } as const;
export const SEGMENT = { bytes: 160, callers: 0, process: 8, length: 24, flags: 28, frames: 32 } as const;
export const COUNT_KEY = {
  bytes: 56,
  process: 0,
  user_stack: 16,
  kernel_stack: 24,
  thread: 32,
  measure: 48,
  end: 50,
} as const;
export const SAMPLE_RECORD = {
  bytes: 80,
  process: 0,
  thread: 16,
  weight: 32,
  events: 40,
  thread_id: 44,
  epoch: 48,
  slot: 52,
  end: 56,
  flags: 60,
  user_frames: 64,
  kernel_frames: 68,
  queued_us: 72,
  throttled_us: 76,
} as const;
export const SAMPLE_FLAG = { is_page: 16, is_walk: 32, is_deferred: 64, is_fatal: 128, is_code: 256 } as const;
export const SAVED_PAGE_BYTES = 4096;
export const MAX_SAVED_PAGES = 128;
export const MAX_SAVED_MAPPINGS = 1024;
export const SAVED_WALK = {
  bytes: 1328,
  file_id: 272,
  file_base: 280,
  stack_address: 288,
  pages: 296,
  hashes: 304,
} as const;
export const SAVED_MAPPING = { bytes: 32, start: 0, end: 8, file_base: 16, file_id: 24 } as const;
export const RESUMED_WALK = { bytes: 16392, end: 0, depth: 4, frames: 8 } as const;
export const TOTAL = { bytes: 16, weight: 0, events: 8 } as const;
export const COUNT = { bytes: 32, weight: 0, events: 8, stretched_weight: 16, id: 24, first_slot: 28 } as const;
export const TIME_ENTRY = {
  bytes: 40,
  id: 0,
  type: 4,
  slot: 6,
  weight_before: 8,
  from_ns: 8,
  until_ns: 16,
  waker: 24,
  waker_thread_id: 28,
  thread_id: 32,
} as const;
export const ALLOCATION = { bytes: 64, stack: 0, weight: 56 } as const;
export const MAPPING_CHANGE = {
  bytes: 104,
  allocation: 0,
  start: 64,
  end: 72,
  since_ns: 80,
  runtime_file: 88,
  follows_loss: 96,
} as const;
export const EXIT_COOKIE = {
  bytes: 8,
  result_addend: 0,
  result_word: 1,
  sp_addend: 2,
  flags: 4,
  slots: 5,
  entry: 6,
} as const;
export const CODE_FILE = {
  bytes: 24,
  table_word: 0,
  rules_word: 4,
  first_page: 8,
  pages: 12,
  state: 16,
  holds_runtime: 18,
  wants_notice: 19,
  code_offset: 20,
} as const;
export const FILE_FACTS = { bytes: 32, id: 0, size: 8, modified_ns: 16, device: 24 } as const;
export const RULE = {
  bytes: 32,
  cfa_offset: 0,
  cfa_addend: 4,
  ra_offset: 8,
  fp_offset: 12,
  bx_offset: 16,
  kind: 18,
  flags: 19,
  cfa_register: 20,
  cfa_index_register: 21,
  ra_register: 22,
} as const;
export const RUNTIME = { bytes: 512, id: 0, announce_until_s: 4, layout: 8 } as const;
export const NOTICE = {
  bytes: 152,
  type: 0,
  tid: 4,
  process: 8,
  host_pid: 24,
  cgroup_peer: 28,
  uid: 32,
  is_kernel_thread: 36,
  start: 40,
  end: 48,
  frame: 56,
  file: 56,
  program: 56,
  ending: 56,
  name: 88,
} as const;

export const NAME_BYTES = 16;
export const TABLE_BLOCK_WORDS = 1024;
export const TABLE_CHUNK_BLOCKS = 512;
export const VDSO_FILE = 1;
export const NO_CODE_OFFSET = 0xffffffff;
export const TICK_NS = 100_000_000;
export const FRAME_ADDRESS_BITS = 48;

export const WANT = {
  kernel_stack: 1,
  user_stack: 2,
  thread_names: 4,
  kernel_thread_waits: 8,
  runtime_c_frames: 16,
  followed_only: 32,
  own_children: 64,
  every_start: 128,
  held_execs: 256,
} as const;
export const FRAME_TYPE = { file: 0, runtime_file: 1, address: 2, kernel: 3, first_runtime: 4, type_bits: 4 } as const;
export const SEGMENT_FLAG = { lasting: 1, hides_runtime_file: 2 } as const;
export const FILE_STATE = { pending: 0, has_table: 1, no_table: 2, no_space: 3, generated_code: 4 } as const;
export const RULE_KIND = {
  none: 0,
  root: 1,
  step: 2,
  plt: 3,
  signal: 4,
  frame_pointer: 5,
  unsupported: 6,
  fiber_exit: 7,
  go_switch: 8,
  checked_frame_pointer: 9,
  step_32_bit: 10,
} as const;
export const RULE_FLAG = { cfa_deref: 1, fp_at_cfa: 2, fp_at_fp: 4, fp_lost: 8, starts_fibers: 16 } as const;
export const NOTICE_TYPE = {
  process: 0,
  file: 1,
  inspect: 2,
  code: 3,
  side_filling: 4,
  names: 5,
  samples_filling: 6,
  exit: 7,
} as const;
export const PROGRAM = { bytes: 24, version: 0, is_also_parents: 8, began_ns: 16 } as const;
export const ENDING = { bytes: 16, time_ns: 0, status: 8, is_out_of_memory: 12 } as const;
export const EXIT_FLAG = { conditional: 0x10, from_fp: 0x20, never: 0x40, early: 0x80 } as const;
export const TIME_TYPE = { slot: 0, stretch: 1, wake: 2 } as const;
export const LOOK = { wants_walk: 0, side_crowded: 1 } as const;

// Enumerations whose names users see, each in the order of its numbers.
export const WALK_ENDS = [
  'root',
  'depth_limit',
  'table_pending',
  'no_table',
  'table_space',
  'no_rule',
  'unsupported_rule',
  'unreadable_stack',
  'bad_frame',
  'no_mapping',
  'frame_pointer',
  'go_stack_switch',
  'java_no_code',
  'java_bad_caller',
  'java_interpreter',
  'java_method',
  'java_entry',
  'java_frames_in_heap',
  'interpreter_frame',
  'interpreter_unmatched',
  'stacks_full',
  'walker_busy',
  'processes_full',
  'threads_full',
  'not_walked',
] as const;
export const MEASURES = ['cpu', 'sleep', 'io', 'runqueue', 'fault', 'allocation', 'heap', 'waker'] as const;
export const DROPS = [
  'processes_full',
  'threads_full',
  'allocations_full',
  'mapping_changes_full',
  'times_full',
] as const;

export function u32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32LE(value);
  return bytes;
}

export function u64(value: number | bigint): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigUInt64LE(BigInt(value));
  return bytes;
}

/** The text in a field of fixed size, up to its first NUL. */
export function readText(bytes: Buffer, at: number, maxBytes: number): string {
  let end = at;
  while (end < at + maxBytes && bytes[end] !== 0) end++;
  return end === at ? '' : bytes.toString('utf8', at, end);
}
