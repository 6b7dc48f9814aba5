import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { shortCommand } from '../../src/targets/short-command.js';
import { propertyRuns } from '../support/fuzz.js';

test('a command keeps what it works on, and none of its options', () => {
  for (const [line, expected] of [
    ['/x/bin/rustc --crate-name serde --edition=2021 /r/serde-1.0/src/lib.rs', 'rustc serde'],
    ['rustc --crate-name build_script_build /r/libc-0.2/build.rs', 'rustc build_script_build libc-0.2'],
    ['/usr/lib/gcc/cc1 -quiet -I inc /home/me/shop/src/cart.c -dumpbase cart.c -o /tmp/cc.s', 'cc1 src/cart.c'],
    ['compile -o /tmp/b/_pkg_.a -p net/http ./client.go', 'compile net/http'],
    ['x86_64-linux-gnu-gcc-12 -O2 -c a.c -include SECRET.c -o SECRET.c', 'x86_64-linux-gnu-gcc-12 a.c'],
    ['javac --token SECRET.java A.java B.java C.java D.java', 'javac A.java B.java C.java …'],
    ['python3 -u tools/gen.py SECRET.py', 'python3 gen.py'],
    ['cargo build --release', 'cargo build'],
    ['cargo login SECRET', 'cargo'],
    ['ld -plugin x.so -o SECRET a.o', 'ld'],
    ['deploy --token SECRET.cs --crate-name SECRET SECRET.c', 'deploy'],
    ['mysql -u root --password SECRET https://me:SECRET@host', 'mysql'],
    ['sh -c SECRET', 'sh'],
    ['cat SECRET', 'cat'],
  ])
    assert.equal(shortCommand(line.split(' ')), expected);
  assert.equal(shortCommand(['worker: --key a/SECRET']), '');
});

test('any command is short', () => {
  const word = fc.oneof(fc.string({ size: 'medium' }), fc.constantFrom('-o', '-c', 'sh', '--crate-name', 'a.c'));
  fc.assert(
    fc.property(fc.array(word), (words) => shortCommand(words).length <= 100),
    propertyRuns(),
  );
});
