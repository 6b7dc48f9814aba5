import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { forEachFrameAt } from '../../src/profile/code-map.js';
import { spell } from '../../src/profile/frames.js';
import { PHP } from '../../src/runtimes/php/php.js';
import { propertyRuns } from '../support/fuzz.js';

function framesOf(bytes) {
  const frames = [];
  forEachFrameAt(PHP.codeOfNames(bytes), -1, (row) => frames.push(spell(row)));
  return frames;
}

test('the names that the walker copied are read back, and any other bytes give one frame', () => {
  const word = fc.stringMatching(/^\w{1,40}$/);
  const property = fc.property(word, word, fc.uint8Array({ minLength: 512, maxLength: 512 }), (name, owner, noise) => {
    const bytes = Buffer.alloc(512);
    for (const [at, text] of [
      [0, name],
      [96, owner],
      [256, '/srv/shop/Cart.php'],
    ])
      bytes.write(text, at);
    assert.deepEqual(framesOf(bytes), [`${owner}::${name} (shop/Cart.php)_[php]`]);
    assert.match(framesOf(Buffer.from(noise)).join('\n'), /^[^\n;]+_\[php\]$/);
  });
  fc.assert(property, propertyRuns());
});
