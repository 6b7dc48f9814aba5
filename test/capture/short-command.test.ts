import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { shortCommand } from '../../src/processes/short-command.js';
import { propertyRuns } from '../support/fuzz.js';

test('a command keeps what it works on, and none of its options', () => {
  for (const [line, expected] of [
    ['/x/bin/rustc --crate-name serde --edition=2021 /r/serde-1.0/src/lib.rs', 'rustc serde'],
    ['rustc --crate-name build_script_build /r/libc-0.2/build.rs', 'rustc build_script_build libc-0.2'],
    ['/usr/lib/gcc/cc1 -quiet -I inc /home/me/shop/src/cart.c -dumpbase cart.c -o /tmp/cc.s', 'cc1 src/cart.c'],
    ['compile -o /tmp/b/_pkg_.a -p net/http ./client.go', 'compile net/http'],
    ['ld -plugin x.so -o out/shop a.o', 'ld -o shop'],
    ['make -j 8 -C lib all TOKEN=secret', 'make lib all'],
    ['mysql -u root --password secret https://me:secret@host', 'mysql'],
    ['cat a b c d', 'cat a b c …'],
  ])
    assert.equal(shortCommand(line.split(' ')), expected);
  assert.equal(shortCommand(['/bin/sh', '-c', 'KEY=secret /usr/bin/tar cf x']), 'sh -c tar');
});

test('any command is short', () => {
  const word = fc.oneof(fc.string({ size: 'medium' }), fc.constantFrom('-o', '-c', 'sh', '--crate-name', 'a.c'));
  fc.assert(
    fc.property(fc.array(word), (words) => shortCommand(words).length <= 100),
    propertyRuns(),
  );
});
