import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const unused = fileURLToPath(new URL('unused-library.js', import.meta.url));
const { dependencies } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));

/** How esbuild bundles each of the programs that run on Node. */
export const PROGRAM_OPTIONS = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  external: Object.keys(dependencies),
  alias: { 'form-data': unused, http2: unused },
  // A process keeps its source in memory. Names stay, so that stack traces and profiles of it can be read.
  minifyWhitespace: true,
  lineLimit: 200,
  banner: { js: "'use strict';\nconst bundleUrl = require('node:url').pathToFileURL(__filename).href;" },
  define: { 'import.meta.url': 'bundleUrl' },
  supported: { 'dynamic-import': false },
  metafile: true,
  logLevel: 'warning',
};
