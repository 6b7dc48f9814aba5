import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { REPO } from './support/cli.js';
import { filesUnder } from './support/profiles.js';

test('each library that is bundled has its licence there, and is one that an audit of production sees', () => {
  const { packages } = JSON.parse(readFileSync(join(REPO, 'package-lock.json'), 'utf8'));
  const audited = Object.entries(packages).flatMap(([folder, { dev, devOptional, version }]) =>
    dev || devOptional ? [] : `${folder.split('node_modules/').at(-1)}@${version}`,
  );
  const notices = filesUnder(join(REPO, 'dist'), '.js').flatMap((bundle) => [
    ...readFileSync(bundle, 'utf8').matchAll(/^\/\*! (\S+@\d\S+): (.*)/gm),
  ]);
  assert.ok(notices.some(([, library]) => library.startsWith('axios@')));
  for (const [, library, licence] of notices) {
    assert.ok(audited.includes(library), `${library} is not among the dependencies`);
    assert.match(licence, /copyright|licen[cs]e/i, library);
  }
});
