import { join } from 'node:path';
import { WORKLOADS } from '../support/recording.js';
import { listed } from '../support/shop.js';

export const NODES = listed('STACKPROBE_TEST_NODES', process.execPath);
export const SHOP = join(WORKLOADS, 'shop.cjs');

const js = (name) => `;${name} \\(workloads/shop\\.cjs\\)_\\[js\\]`;
/** These functions of shop.cjs, each called by the one before. */
export const calls = (...names) => names.map(js).join('');
export const WHOLE_SHARES = new RegExp(`^(?!.*\\[(truncated|unknown)\\]).*;_start;.*${calls('main')}(;|$)`);
