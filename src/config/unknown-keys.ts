import { log } from '../base/log.js';
import { editDistance } from '../base/text.js';
import type { Setting } from './libconfig-parser.js';
import { errorAt } from './libconfig-tokens.js';
import { APPLICATION, GROUPS, SCHEMA } from './schema.js';

/** No known key is near a name longer than this. */
const MAX_COMPARED_LENGTH = 64;

const KNOWN = Object.entries({ '': SCHEMA, ...GROUPS, application: APPLICATION }).flatMap(([group, { entries }]) =>
  Object.keys(entries).map((name) => ({ group, name })),
);

const dotted = (group: string, name: string): string => (group ? `${group}.${name}` : name);

/** Whether one name is a slip of the fingers for the other, or has lost or gained words: `whitelist`, `keep_days`. */
function isClose(typed: string, known: string): boolean {
  const allowedEdits = known.length <= 3 ? 1 : 2;
  return (
    editDistance(typed, known) <= allowedEdits || `_${known}_`.includes(`_${typed}_`) || typed.endsWith(`_${known}`)
  );
}

/** The known key that was most likely meant: a close one of the same group, or the same name in another group. */
function meantKey(group: string, name: string): string | undefined {
  const typed = name.slice(0, MAX_COMPARED_LENGTH).toLowerCase().replaceAll('-', '_');
  const isMeant = (key: (typeof KNOWN)[number]) =>
    key.group === group ? isClose(typed, key.name) : [key.name, `${key.group}_${key.name}`].includes(typed);
  const distanceOf = (key: (typeof KNOWN)[number]) => editDistance(typed, key.name) + (key.group === group ? 0 : 1.5);
  const [meant] = KNOWN.filter(isMeant).sort((one, other) => distanceOf(one) - distanceOf(other));
  return meant && dotted(meant.group, meant.name);
}

/** Refuses a key that looks like a mistyped or misplaced one, as its default could delete or expose data. Others get a warning. */
export function checkKeys(setting: Setting, group = ''): void {
  if ('items' in setting) for (const item of setting.items) checkKeys(item, group);
  for (const [name, member] of 'members' in setting ? setting.members : []) {
    if (KNOWN.some((key) => key.group === group && key.name === name)) {
      if (!group) checkKeys(member, name);
      continue;
    }
    const [meant, { file, line }] = [meantKey(group, name), member.place];
    if (meant) throw errorAt(member.place, `there is no key ${dotted(group, name)}; did you mean ${meant}?`);
    log.warn(`${file}:${line}: ignoring the unknown key ${dotted(group, name)}`);
  }
}
