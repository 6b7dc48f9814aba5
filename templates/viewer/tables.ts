import { formatShare, formatValue, type Unit } from '../../src/profile/units.js';
import { partsOfName } from '../../src/render/labels.js';
import type { UrlState } from '../url-state.js';
import { element } from './dom.js';

/** `isCut` says that there were more rows than these. */
export function table(
  id: string,
  head: HTMLElement[],
  rows: HTMLElement[],
  emptyText: string,
  isCut = false,
): HTMLElement {
  const note = rows.length === 0 ? emptyText : isCut && `Only the first ${rows.length} are listed.`;
  const body = note
    ? [...rows, element('tr', {}, element('td', { colSpan: head.length, className: 'none' }, note))]
    : rows;
  const made = element(
    'table',
    { id },
    element('thead', {}, element('tr', {}, ...head)),
    element('tbody', {}, ...body),
  );
  return element('div', { className: 'scroller' }, made);
}

export const weightCell = (weight: number, unit: Unit, whole: number): HTMLElement =>
  element('td', {}, formatValue(weight, unit), element('small', {}, formatShare(weight, whole)));

export function barRow(label: HTMLElement, barShare: number, ...cells: HTMLElement[]): HTMLElement {
  const made = element('tr', {}, element('td', {}, label), ...cells);
  made.style.setProperty('--bar', `${100 * barShare}%`);
  return made;
}

/** Where they do not fit, all but the function's own name gives way. */
export const nameParts = (name: string): HTMLElement[] =>
  partsOfName(name).map((part) => element('span', { className: 'part' }, element('bdi', { dir: 'ltr' }, part)));

/** The name is a button that chooses the function. */
export function functionRow(state: UrlState, name: string, barShare: number, ...cells: HTMLElement[]): HTMLElement {
  const isPicked = state.get('function') === name;
  const onclick = () => state.set({ function: isPicked ? '' : name });
  const button = element(
    'button',
    { type: 'button', value: `function ${name}`, title: name, ariaPressed: String(isPicked), onclick },
    ...nameParts(name),
  );
  return barRow(button, barShare, ...cells);
}
