import { fileURLToPath } from 'node:url';

const unused = fileURLToPath(new URL('unused-library.js', import.meta.url));

/** The dependencies that are loaded from node_modules. The others are bundled, and are listed so that audits see them. */
export const LOADED_LIBRARIES = [
  'commander',
  'gecko-profiler-demangle',
  'koffi',
  'node-cron',
  'pprof-format',
  'prom-client',
];

/** How esbuild bundles each of the programs that run on Node. */
export const PROGRAM_OPTIONS = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  external: LOADED_LIBRARIES,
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
