import { randomUUID } from 'node:crypto';
import { type Runtime, wordsOf } from '../runtime.js';
import { layoutOf, recognizeV8, type V8Binary } from './layout.js';
import { type V8State, v8CodeReader } from './v8-code.js';

/** Node.js, as a program or as a library, under any name. */
export const V8: Runtime<V8Binary, V8State> = {
  id: 3,
  pools: {
    frame: '[JavaScript heap and pools]',
    advice: 'a heap snapshot, as from --heapsnapshot-signal, shows which objects are kept',
  },
  readsFiles: true,
  recognize: recognizeV8,
  attach(binary) {
    const layout = layoutOf(binary);
    return { layout: wordsOf(layout.walker), state: { layout, token: randomUUID() } };
  },
  codeReader: v8CodeReader,
  // An object that the collector moves is read again.
  keyOf: ({ where }) => where,
  positionOf: ({ offset }) => offset - 1,
};
