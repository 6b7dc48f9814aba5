import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { filtered } from '../../src/analysis/filter.js';
import { flattened } from '../../src/analysis/flatten.js';
import { linesOf, neighboursOf } from '../../src/analysis/neighbours.js';
import { FRAME_CHOICES, shaped } from '../../src/analysis/shape.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { moveAmounts } from '../../src/profile/copy-tree.js';
import { encodeFolded } from '../support/folded.js';
import { propertyRuns } from '../support/fuzz.js';
import { aggregation, captured, DB, stackOf, WEB } from '../support/profiles.js';

const libc = (name) => ({ name, module: '/usr/lib/x86_64-linux-gnu/libc.so.6' });
const python = (name, file, line) => ({ kind: 'python', name, file, line });
const cpython = (name) => ({ name, module: '/usr/bin/python3.11', isRuntime: true });
const profileOf = (...frames) => captured('oncpu', 0, 1000, [{ process: DB, user: stackOf(...frames), weight: 1 }]);
const stackIn = (profile, shape) =>
  encodeFolded(shaped(profile, shape).tree)
    .toString()
    .replace(/^\[20\]postgres;| \d+\n$/g, '');

test('a stack is charged to its innermost own frame, or else to its most telling one', () => {
  const rust = (name, file) => ({ name, file, module: '/srv/shop' });
  for (const [expected, ...frames] of [
    ['price', 'main', 'price', libc('memcpy'), 'asm_exc_page_fault_[k]'],
    [
      'shop::price',
      rust('shop::price', '/src/shop/cart.rs'),
      rust('serde_json::de::parse', '/root/.cargo/registry/src/x/serde_json-1.0/de.rs'),
      rust('alloc::vec::Vec<T>::push', '/rustc/abc/library/alloc/vec.rs'),
    ],
    ['main.price', 'runtime.main', 'main.price', 'encoding/json.Marshal', 'runtime.mallocgc'],
    [
      'com.shop.Cart.total_[j]',
      'java.lang.Thread.run_[j]',
      'com.shop.Cart.total_[j]',
      'com.fasterxml.jackson.Mapper.write_[j]',
      'java.util.HashMap.get_[j]',
    ],
    [
      'total (shop/cart.py)_[p]',
      cpython('Py_RunMain'),
      python('total', '/srv/shop/cart.py'),
      python('dumps', '/usr/lib/python3.11/json/__init__.py'),
      cpython('encode'),
    ],
    ['total (shop/cart.py)_[p]', 'main', 'total (shop/cart.py)_[p]', 'binary_op1'],
    [
      'get (flask/app.py)_[p]',
      python('run', '/usr/lib/python3.11/threading.py'),
      python('get', '/venv/lib/python3.11/site-packages/flask/app.py'),
      libc('read'),
    ],
    ['read', libc('start_thread'), libc('read'), 'ksys_read_[k]'],
    ['schedule_[k]', 'kthread_[k]', 'schedule_[k]'],
  ]) {
    assert.equal(
      stackIn(profileOf(...frames), { frames: 'own' })
        .split(';')
        .at(-1),
      expected,
    );
  }
});

test('user frames, lines and a pattern for what is own', () => {
  const profile = profileOf(
    cpython('Py_RunMain'),
    python('total', '/srv/shop/cart.py', 4),
    cpython('call'),
    python('load', '/v/site-packages/orm/db.py', 9),
    libc('read'),
    'ksys_read_[k]',
  );
  assert.equal(
    stackIn(profile, { frames: 'user', lines: true }),
    'total (shop/cart.py:4)_[p];load (orm/db.py:9)_[p];read',
  );
  assert.equal(stackIn(profile, { frames: 'own', own: ['orm/*.py'] }), 'load (orm/db.py)_[p]');
  assert.match(stackIn(profile, { group: 'service' }), /^\[Service\]postgresql;Py_RunMain;/);
  assert.deepEqual(linesOf(profile.tree, 'total (shop/cart.py:4)_[p]'), [
    { file: '/srv/shop/cart.py', line: 4, self: 0, total: 1 },
  ]);
});

test('an idle wait is one for work, and not one in the middle of it', () => {
  const java = (...names) => names.map((name) => `${name}_[j]`);
  const isHidden = (frames) =>
    filtered(captured('offcpu', 0, 1000, [{ process: DB, user: stackOf(...frames), weight: 1 }]), { hideIdle: true })
      .tree.total === 0;
  const condition = [libc('pthread_cond_wait'), 'futex_wait_[k]'];
  for (const frames of [
    ['main', 'update_stock', libc('nanosleep'), 'do_nanosleep_[k]'],
    [
      python('charge', '/srv/pay.py'),
      python('HTTPResponse.begin', '/usr/lib/python3.11/http/client.py'),
      libc('poll'),
      'do_sys_poll_[k]',
    ],
    ['PostgresMain', 'LockAcquireExtended', 'ProcSleep', 'WaitLatch', libc('epoll_wait'), 'ep_poll_[k]'],
    ['main', 'fetch_price', libc('recv'), 'tcp_recvmsg_[k]'],
    ['main', 'reserve_seat', ...condition],
  ]) {
    assert.equal(isHidden(frames), false, JSON.stringify(frames));
  }
  for (const frames of [
    [
      ...java(
        'java.lang.Thread.run',
        'java.util.concurrent.ThreadPoolExecutor.getTask',
        'jdk.internal.misc.Unsafe.park',
      ),
      ...condition,
    ],
    [
      python('_worker', '/usr/lib/python3.11/concurrent/futures/thread.py'),
      cpython('PyThread_acquire_lock_timed'),
      'futex_wait_[k]',
    ],
    [libc('start_thread'), 'pool_worker', ...condition],
    ['main', 'ngx_process_events', libc('epoll_wait'), 'ep_poll_[k]'],
  ]) {
    assert.equal(isHidden(frames), true, JSON.stringify(frames));
  }
});

const stacks = fc.array(
  fc.tuple(
    fc.constantFrom(WEB, DB),
    fc.array(fc.constantFrom('a', 'b', 'c', 'read', 'x_[k]'), { minLength: 1, maxLength: 7 }),
    fc.integer({ min: 1, max: 9 }),
  ),
);
const weightOf = (list, holds) => list.reduce((sum, [, frames, weight]) => sum + (holds(frames) ? weight : 0), 0);
const foldedOf = (list) =>
  aggregation(
    'oncpu',
    0,
    1,
    list.map(([labels, frames, weight]) => [labels, frames.join(';'), weight]),
  );

test("callers and callees share out a function's total, however often it recurs", () => {
  const property = fc.property(stacks, (list) => {
    const { total, self, callers, callees } = neighboursOf(foldedOf(list).tree, 'a');
    const beside = (other, placeIn) =>
      weightOf(list, (frames) => frames.includes('a') && frames[placeIn(frames)] === other);
    const sumOf = (shares) => shares.reduce((sum, { weight }) => sum + weight, 0);
    assert.ok(sumOf(callers) <= total && sumOf(callees) + self === total);
    assert.deepEqual(
      [total, self],
      [weightOf(list, (frames) => frames.includes('a')), weightOf(list, (frames) => frames.at(-1) === 'a')],
    );
    for (const other of ['a', 'b', 'c']) {
      const found = [callers, callees].map((shares) => shares.find(({ name }) => name === other)?.weight ?? 0);
      assert.deepEqual(found, [
        beside(other, (frames) => frames.indexOf('a') - 1),
        beside(other, (frames) => frames.lastIndexOf('a') + 1),
      ]);
    }
  });
  fc.assert(property, propertyRuns());
});

test('no view changes a total, except by its focus', () => {
  const shapes = fc.record({
    frames: fc.constantFrom(...FRAME_CHOICES),
    lines: fc.boolean(),
    wakers: fc.boolean(),
    group: fc.constantFrom('service', 'process'),
    focus: fc.constantFrom('', 'b'),
  });
  const property = fc.property(stacks, shapes, (list, shape) => {
    assert.equal(
      shaped(foldedOf(list), shape).tree.total,
      weightOf(list, (frames) => !shape.focus || frames.includes('b')),
    );
  });
  fc.assert(property, propertyRuns());
});

test('a flattened frame keeps all that was known of its function, also in a further copy', () => {
  const rows = [
    { kind: 'python', name: 'handle (fast)', file: '/srv/shop/cart.py' },
    { kind: 'native', name: 'parse', file: 'parse.go', module: '/bin/shop', buildId: 'ab12', startLine: 7 },
    { kind: 'native', name: 'a;b', module: '/bin/shop', isInlined: true },
    { kind: 'java', name: 'shop.Cart.add' },
  ];
  const source = new CallTree();
  const ids = rows.map((row) => source.frames.internRow(row));
  const leaf = ids.reduce((node, id) => source.childById(node, source.frames.placeIn(id, 3, 0)), 0);
  source.add(leaf, 1);
  const { tree } = flattened({ tree: source });
  const copy = new CallTree();
  moveAmounts(tree, copy);
  for (const each of [copy, tree]) {
    assert.deepEqual(
      ids.map((_, index) => each.frames.kindOf(each.nameIdOf(index + 1))),
      ['python', 'native', 'native', 'java'],
    );
    assert.deepEqual(
      ids.map((_, index) => each.rowOf(index + 1)),
      ids.map((id) => source.frames.rowOf(id)),
    );
  }
});
