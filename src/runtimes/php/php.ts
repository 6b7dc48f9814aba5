import type { ElfFile } from '../../binary/elf/elf-file.js';
import { findSymbols } from '../../binary/elf/symbol-tables.js';
import { readText } from '../../linux/records.js';
import { oneFrame } from '../../profile/code-map.js';
import { type Loop, loopFields, loopIn } from '../loop.js';
import {
  type Attachment,
  isInterleavingGap,
  type Runtime,
  type RuntimeTarget,
  UnsupportedRuntime,
  wordsOf,
} from '../runtime.js';
import { findInData } from '../target-data.js';

const [LOOP, GLOBALS, THREAD_SAFE] = ['execute_ex', 'executor_globals', 'executor_globals_offset'];
const VERSION_PREFIX = 'X-Powered-By: PHP/';
/**
 * The offsets of `current_execute_data` in the globals (Zend/zend_globals.h), and of `filename` in a function
 * (zend_compile.h).
 */
const OFFSETS: Record<string, { frame: number; file: number }> = {
  '7.4': { frame: 488, file: 136 },
  '8.0': { frame: 488, file: 144 },
  '8.1': { frame: 488, file: 144 },
  '8.2': { frame: 488, file: 152 },
  '8.3': { frame: 488, file: 144 },
  '8.4': { frame: 488, file: 168 },
  '8.5': { frame: 512, file: 168 },
};
/** The offsets of `execute_data` and `node.parent` in Zend/zend_generators.h. Before PHP 8, one more word comes first. */
const generatorFields = (version: string) =>
  version === '7.4' ? { generatorFrame: 64, generatorParent: 160 } : { generatorFrame: 56, generatorParent: 152 };
/** These must match bpf/runtimes/php.h. */
const NAMES = { name: 0, owner: 96, file: 256, firstLine: 508 };

interface PhpBinary {
  version?: string;
  globals?: number;
  loop: Loop;
}

function recognize(elf: ElfFile): PhpBinary | undefined {
  const symbols = findSymbols(elf, [LOOP, GLOBALS, THREAD_SAFE], { exportedOnly: true });
  const hot = symbols.get(LOOP);
  if (!hot || symbols.size < 2) return undefined;
  const header = findInData(elf, Buffer.from(VERSION_PREFIX), VERSION_PREFIX.length + 8);
  return {
    version: /\d+\.\d+/.exec(String(header))?.[0],
    globals: symbols.get(GLOBALS)?.address,
    loop: loopIn(elf, LOOP, hot),
  };
}

function attach({ version = '', globals, loop }: PhpBinary, { loadBias }: RuntimeTarget): Attachment<undefined> {
  const offsets = OFFSETS[version];
  if (!offsets || globals === undefined) {
    const why = offsets ? 'is a thread-safe build' : 'is not one of 7.4 to 8.5';
    throw new UnsupportedRuntime(`PHP ${version} ${why}, so its functions are not shown`);
  }
  const fields = { frame: loadBias + globals + offsets.frame, fileWord: offsets.file / 8, bytes: offsets.file + 16 };
  return {
    layout: wordsOf({ ...fields, ...generatorFields(version), ...loopFields(loop, loadBias) }),
    state: undefined,
  };
}

function codeOfNames(names: Buffer) {
  const text = (from: number, until: number) => readText(names, from, until - from);
  const [own, owner] = [text(NAMES.name, NAMES.owner), text(NAMES.owner, NAMES.file)];
  // PHP 8.4 puts a closure's whole path in its name.
  const name = own.endsWith('}') ? `{closure:${names.readUInt32LE(NAMES.firstLine)}}` : own || '{main}';
  const file = text(NAMES.file, NAMES.firstLine) || undefined;
  return oneFrame({ kind: 'php', name: owner && own ? `${owner}::${name}` : name, file });
}

/** The command line, php-fpm and Apache's module, under any name. */
export const PHP: Runtime<PhpBinary, undefined> = {
  id: 5,
  pools: { frame: '[PHP heap and pools]', advice: 'run it with USE_ZEND_ALLOC=0 to see which functions keep memory' },
  recognize,
  attach,
  codeOfNames,
  isGap: isInterleavingGap,
  keyOf: ({ where }) => where,
  positionOf: () => -1,
  lineOf: ({ detail }) => detail,
};
