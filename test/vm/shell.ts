// Runs a script in a guest, to try a change on another kernel:
//   node --import tsx test/vm/shell.ts [--kernel 6.12] [--arch arm64] [--systemd] [--file PATH]... 'stackprobe doctor'
import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import { runInGuest } from './guest.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    kernel: { type: 'string' },
    arch: { type: 'string' },
    systemd: { type: 'boolean' },
    file: { type: 'string', multiple: true, default: [] },
    package: { type: 'string', multiple: true },
  },
});
const files = Object.fromEntries(values.file.map((path) => [basename(path), path]));
const { status, output } = await runInGuest(positionals.join(' '), { ...values, files, packages: values.package });
process.stdout.write(output);
process.exitCode = status;
