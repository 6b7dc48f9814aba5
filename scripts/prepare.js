// What npm runs before it packs this folder, which it also does to install from git.
//
// For `npm install -g git+URL`, npm gets its temporary clone ready with a second `npm install`, which inherits `-g`.
// That one links the clone into the global folder, so the package would be unpacked into a folder about to be deleted.
// This puts a real folder back. package.json bundles one small dependency, since npm then unpacks this package before
// any other, and no other is being written below the link meanwhile.
import { lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import './build.js';

const {
  npm_config_global_prefix: prefix = '',
  npm_package_name: name = '',
  _PACOTE_NO_PREPARE_: isNested,
} = process.env;
const installed = join(prefix, 'lib/node_modules', name);
const isTemporaryClone = /\/_cacache\/tmp\/git-clone[^/]*$/.test(process.cwd());

if (isTemporaryClone && !isNested && lstatSync(installed, { throwIfNoEntry: false })?.isSymbolicLink()) {
  if (realpathSync(installed) === process.cwd()) {
    unlinkSync(installed);
    mkdirSync(installed);
  }
}
