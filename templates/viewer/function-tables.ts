import type { FunctionChange } from '../../src/profile/analysis/comparison.js';
import { classOf } from '../../src/profile/frames.js';
import { formatShare, formatValue, signed } from '../../src/profile/units.js';
import { nameMatcher } from '../../src/profile/view/flame-graph.js';
import type { ProfileView } from '../../src/profile/view/view.js';
import { byId, element, refill } from './dom.js';
import type { UrlState } from './url-state.js';

const MAX_ROWS = 200;
const SORTS = { name: 'Function', self: 'Self', total: 'Total' } as const;

function table(id: string, head: HTMLElement[], rows: HTMLElement[], emptyText: string): HTMLElement {
  const body =
    rows.length > 0 ? rows : [element('tr', {}, element('td', { colSpan: head.length, className: 'none' }, emptyText))];
  const made = element(
    'table',
    { id },
    element('thead', {}, element('tr', {}, ...head)),
    element('tbody', {}, ...body),
  );
  return element('div', { className: 'scroller' }, made);
}

/** A name and its figures. The name is a button that highlights the function in the graph. */
function row(state: UrlState, name: string, barShare: number, ...cells: HTMLElement[]): HTMLElement {
  const isPicked = state.get('function') === name;
  const onclick = () => state.set({ function: isPicked ? '' : name });
  const button = element(
    'button',
    { type: 'button', value: `function ${name}`, title: name, ariaPressed: String(isPicked), onclick },
    element('bdi', { dir: 'ltr' }, name),
  );
  button.classList.toggle('qualified', classOf(name) === 'jit' || name.includes('::'));
  const made = element('tr', {}, element('td', {}, button), ...cells);
  made.style.setProperty('--bar', `${100 * barShare}%`);
  return made;
}

function weightsTable(
  { functions, summary, graph }: ProfileView,
  state: UrlState,
  isListed: (name: string) => boolean,
): HTMLElement {
  const sort = (['name', 'total'] as const).find((key) => key === state.get('sort').replace(/^-/, '')) ?? 'self';
  const isReversed = state.get('sort').startsWith('-');
  const sorted = functions
    .filter(({ name }) => isListed(name))
    .sort((a, b) => (sort === 'name' ? a.name.localeCompare(b.name) : b[sort] - a[sort]));
  const head = Object.entries(SORTS).map(([key, label]) => {
    const onclick = () => state.set({ sort: key === sort && !isReversed ? `-${key}` : key });
    const direction = (sort === 'name') === isReversed ? 'descending' : 'ascending';
    return element(
      'th',
      { ariaSort: key === sort ? direction : null },
      element('button', { type: 'button', value: `sort ${key}`, onclick }, label),
    );
  });
  const cell = (weight: number) =>
    element('td', {}, formatValue(weight, graph.unit), element('small', {}, formatShare(weight, summary.total)));
  const rows = (isReversed ? sorted.reverse() : sorted)
    .slice(0, MAX_ROWS)
    .map(({ name, self, total }) =>
      row(state, name, (sort === 'total' ? total : self) / summary.total, cell(self), cell(total)),
    );
  return table('functions', head, rows, 'No function matches.');
}

function changeTables({ graph }: ProfileView, changes: FunctionChange[], state: UrlState): HTMLElement[] {
  const largest = changes.reduce((most, { change }) => Math.max(most, Math.abs(change)), 0);
  const cell = (weight: number) => element('td', {}, formatValue(weight, graph.unit));
  const lists = {
    Grew: changes.filter(({ change }) => change > 0),
    Shrank: changes.filter(({ change }) => change < 0).reverse(),
  };
  return Object.entries(lists).map(([title, list]) => {
    const rows = list.slice(0, MAX_ROWS).map(({ name, change, selfBefore, selfAfter }) => {
      const changeCell = element('td', { className: 'change' }, signed(change, formatValue(change, graph.unit)));
      return row(state, name, Math.abs(change) / largest, cell(selfBefore), cell(selfAfter), changeCell);
    });
    const head = [`${title} (self)`, 'Before', 'After', 'Change'].map((label) => element('th', {}, label));
    return table(title.toLowerCase(), head, rows, `Nothing ${title.toLowerCase()}.`);
  });
}

/** Self and total by function, or in a comparison what grew and what shrank. The search narrows the lists. */
export function showFunctionTables(view: ProfileView, state: UrlState): void {
  const isListed = state.get('search') ? nameMatcher(state.get('search')) : () => true;
  const changes = view.comparison?.changes.filter(({ name }) => isListed(name));
  const box = byId('tables');
  const scrolled = [...box.children].map((scroller) => scroller.scrollTop);
  refill(box, changes ? changeTables(view, changes, state) : [weightsTable(view, state, isListed)]);
  for (const [index, scroller] of [...box.children].entries())
    scroller.scrollTop = state.get('function') ? (scrolled[index] ?? 0) : 0;
}
