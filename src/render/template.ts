import { readFileSync } from 'node:fs';
import { packageFile } from '../base/package-files.js';
import { printable } from '../base/text.js';

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };
const texts = new Map<string, string>();

/** Text for an element or a double-quoted attribute, in XML or HTML. */
export function escapeMarkup(text: string): string {
  return printable(text).replace(/[&<>"]/g, (character) => ENTITIES[character]);
}

/** JSON for a script element, in XML or HTML: nothing in it can end the element or start an entity. */
export function embeddedJson(value: unknown): string {
  return JSON.stringify(value).replace(
    /[&<>\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** A text file of the package, read once. */
export function packageText(relativePath: string): string {
  const text = texts.get(relativePath) ?? readFileSync(packageFile(relativePath), 'utf8');
  texts.set(relativePath, text);
  return text;
}

/** Fills each `{{name}}` of a file in templates/ in one pass, so a value is never searched for more. Values are markup. */
export function fillTemplate(name: string, values: Record<string, string | number>): string {
  return packageText(`templates/${name}`).replace(/\{\{(\w+)\}\}/g, (_, key: string) => String(values[key]));
}
