import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { test } from 'node:test';
import { REPO } from './support/cli.js';

const ROWS = [
  ['base'],
  ['profile', 'config'],
  ['linux'],
  ['binary'],
  ['runtimes', 'analysis'],
  ['formats', 'targets'],
  ['render', 'store', 'reader'],
  ['symbolize'],
  ['capture', 'histogram', 'writers', 'viewer'],
  ['agent'],
  ['cli'],
];
const rowOf = (folder) => ROWS.findIndex((row) => row.includes(folder));

const imports = readdirSync(join(REPO, 'src'), { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .flatMap((file) =>
    [...readFileSync(join(REPO, 'src', file), 'utf8').matchAll(/(?:from |import\()'([^']+)'/g)].map(([, target]) => ({
      file,
      folder: file.split('/')[0],
      target,
    })),
  );

test('a folder of src/ imports only from itself and the rows above its own', () => {
  const against = imports.filter(({ file, folder, target }) => {
    if (!target.startsWith('.')) return false;
    const imported = normalize(join(dirname(file), target)).split('/')[0];
    return imported !== folder && !(rowOf(imported) >= 0 && rowOf(imported) < rowOf(folder));
  });
  assert.deepEqual(against, []);
});

test('only linux/ imports koffi', () => {
  assert.deepEqual(
    imports.filter(({ folder, target }) => target === 'koffi' && folder !== 'linux'),
    [],
  );
});

test('no file of src/ imports itself through others', () => {
  const cleared = new Set();
  const visit = (file, path) => {
    assert.ok(!path.includes(file), [...path, file].join(' imports '));
    if (cleared.has(file)) return;
    for (const { target } of imports.filter((each) => each.file === file && each.target.startsWith('.')))
      visit(normalize(join(dirname(file), target)).replace(/js$/, 'ts'), [...path, file]);
    cleared.add(file);
  };
  for (const { file } of imports) visit(file, []);
});
