import assert from 'node:assert/strict';
import { test } from 'node:test';
import { wakerOf } from '../../src/capture/waker-causes.js';
import { FrameTable } from '../../src/profile/frame-table.js';

const WAKING = ['try_to_wake_up', '__traceiter_sched_waking', 'bpf_trace_run1', 'bpf_prog_0123456789abcdef_woken'];
const DISK = ['asm_common_interrupt', 'handle_irq_event', 'virtblk_done', 'bio_endio'];
const NETWORK = ['handle_softirqs', 'net_rx_action', 'tcp_v4_rcv'];
/** A process may be loading a BPF program, or running one, when an interrupt comes. */
const BYSTANDERS = [
  ['do_syscall_64', 'ksys_read'],
  ['do_syscall_64', '__sys_bpf', 'bpf_prog_load', 'bpf_check'],
  ['do_syscall_64', '__traceiter_sys_enter', 'bpf_trace_run2', 'bpf_prog_fedcba9876543210_other'],
];

function wakerIn(kernelNames, process) {
  const table = new FrameTable();
  const rows = [
    { kind: 'native', name: 'main' },
    ...[...kernelNames, ...WAKING].map((name) => ({ kind: 'kernel', name })),
  ];
  const waker = wakerOf({ process, frames: Int32Array.from(rows, (row) => table.internRow(row)) }, table, true);
  return typeof waker === 'string' ? waker : Array.from(waker.frames, (id) => table.rowOf(id).name);
}

test('an interrupt is named for its cause, whatever it has interrupted', () => {
  for (const bystander of BYSTANDERS)
    for (const process of [undefined, { id: 1 }]) {
      assert.equal(wakerIn([...bystander, ...DISK], process), '[disk]');
      assert.equal(wakerIn([...bystander, ...NETWORK], process), '[network]');
    }
});

test("a waker's stack ends where the tracepoint begins, even in the loading of a BPF program", () => {
  const unlocking = [...BYSTANDERS[1], 'mutex_unlock'];
  assert.deepEqual(wakerIn(unlocking, { id: 1 }), ['main', ...unlocking, 'try_to_wake_up']);
});
