import type { Group, Setting } from './libconfig-parser.js';
import { APPLICATION, GROUPS, SCHEMA } from './schema.js';

/** No known key is near a name longer than this. */
const MAX_COMPARED_LENGTH = 64;

const KNOWN = Object.entries({ '': SCHEMA, ...GROUPS, application: APPLICATION }).flatMap(([group, { entries }]) =>
  Object.keys(entries).map((name) => ({ group, name })),
);

function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let i = 0; i < from.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < to.length; j++) {
      next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + (from[i] === to[j] ? 0 : 1)));
    }
    row = next;
  }
  return row[to.length];
}

const dotted = (group: string, name: string): string => (group ? `${group}.${name}` : name);

/** A key of another group counts as one and a half edits further away, so that a misplaced key is found too. */
function nearestKey(group: string, name: string): string {
  const wanted = name.slice(0, MAX_COMPARED_LENGTH).toLowerCase();
  const distances = KNOWN.map((key) => editDistance(wanted, key.name) + (key.group === group ? 0 : 1.5));
  const nearest = KNOWN[distances.indexOf(Math.min(...distances))];
  return dotted(nearest.group, nearest.name);
}

function unknownIn(group: string, setting: Setting): string[] {
  if ('items' in setting) return setting.items.flatMap((item) => unknownIn(group, item));
  if (!('members' in setting)) return [];
  return [...setting.members].flatMap(([name, member]) => {
    if (KNOWN.some((key) => key.group === group && key.name === name)) return group ? [] : unknownIn(name, member);
    const { file, line } = member.place;
    return `${file}:${line}: ignoring the unknown key ${dotted(group, name)}; did you mean ${nearestKey(group, name)}?`;
  });
}

/** One warning for each key that the schema does not know. */
export function unknownKeyWarnings(root: Group): string[] {
  return unknownIn('', root);
}
