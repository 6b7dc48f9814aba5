// Prints the names of the frames in the SVGs given, one a line.
const { readFileSync } = require('node:fs');
const { inflateSync } = require('node:zlib');

for (const path of process.argv.slice(2)) {
  const [, data] = /<script id="graph"[^>]*>([^<]*)/.exec(readFileSync(path, 'utf8'));
  console.log(JSON.parse(data.startsWith('{') ? data : inflateSync(Buffer.from(data, 'base64'))).names.join('\n'));
}
