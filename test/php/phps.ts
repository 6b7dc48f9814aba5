import { execFileSync } from 'node:child_process';
import { hasProgram } from '../support/requirements.js';
import { listed } from '../support/shop.js';

export const PHPS = listed('STACKPROBE_TEST_PHPS', 'php');

/** It is 0 for a PHP that is missing. */
export const versionOf = (php) => (hasProgram(php) ? Number(execFileSync(php, ['-r', 'echo PHP_VERSION_ID;'])) : 0);

/** Without a settings file, opcache is loaded only where it is built in. */
export function modesOf(version) {
  const settings = (...pairs) => ['-n', ...pairs.flatMap((pair) => ['-d', pair])];
  const opcache = [
    ...(version < 80500 ? ['zend_extension=opcache'] : []),
    'opcache.enable_cli=1',
    'opcache.file_update_protection=0',
  ];
  const jit = (mode) => settings(...opcache, 'opcache.jit_buffer_size=16M', `opcache.jit=${mode}`);
  const jits = version < 80000 ? {} : { 'tracing JIT': jit('tracing'), 'function JIT': jit('function') };
  return { plain: settings(), opcache: settings(...opcache), ...jits };
}
