import { type FunctionChange, leadingChangeOf, totalChangeOf } from '../../src/analysis/changes.js';
import { formatValue, signed } from '../../src/profile/units.js';
import { nameMatcher } from '../../src/render/flame-graph.js';
import type { ProfileView } from '../../src/render/view.js';
import type { UrlState } from '../url-state.js';
import { byId, element, refill } from './dom.js';
import { functionRow, table, weightCell } from './tables.js';

const MAX_ROWS = 200;
const MEASURES = {
  credited: 'With the code that it calls, but for functions that are listed themselves',
  self: 'In its own code alone',
  total: 'With all that it calls',
};
const SORTS = { name: 'Function', self: 'Self', total: 'Total' } as const;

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
  const cell = (weight: number) => weightCell(weight, graph.unit, summary.total);
  const rows = (isReversed ? sorted.reverse() : sorted)
    .slice(0, MAX_ROWS)
    .map(({ name, self, total }) =>
      functionRow(state, name, (sort === 'total' ? total : self) / summary.total, cell(self), cell(total)),
    );
  return table('functions', head, rows, 'No function matches.', sorted.length > MAX_ROWS);
}

/**
 * Functions that only hold a change, and do not explain it, are listed for a search or by total. What may be chance is
 * last.
 */
function changeTables({ graph }: ProfileView, changes: FunctionChange[], state: UrlState): HTMLElement[] {
  const isByTotal = state.get('sort') === 'total';
  const leads = changes
    .map((each) => ({ name: each.name, ...(isByTotal ? totalChangeOf(each) : leadingChangeOf(each)) }))
    .map((each) => ({ ...each, isTotal: !isByTotal && each.measure === 'total' }))
    .filter(({ isTotal }) => !isTotal || state.get('search').trim());
  const tierOf = ({ mayBeChance, isTotal }: (typeof leads)[number]) => 2 * Number(mayBeChance) + Number(isTotal);
  leads.sort((a, b) => tierOf(a) - tierOf(b) || Math.abs(b.change) - Math.abs(a.change));
  const largest = leads.reduce((most, { change }) => Math.max(most, Math.abs(change)), 0);
  const lists = { Grew: leads.filter(({ change }) => change > 0), Shrank: leads.filter(({ change }) => change < 0) };
  return Object.entries(lists).map(([title, list]) => {
    const rows = list.slice(0, MAX_ROWS).map(({ name, measure, before, change, mayBeChance, isTotal }) => {
      const cell = (weight: number) =>
        element('td', { className: 'side', title: MEASURES[measure] }, formatValue(weight, graph.unit));
      const why = mayBeChance
        ? 'Chance could explain this'
        : isTotal
          ? 'It is all in functions that this one calls'
          : '';
      const text = `${mayBeChance ? '~' : ''}${signed(change, formatValue(change, graph.unit))}`;
      const changeCell = element('td', { className: why ? 'change doubtful' : 'change', title: why }, text);
      return functionRow(state, name, Math.abs(change) / largest, cell(before), cell(before + change), changeCell);
    });
    const onclick = () => state.set({ sort: isByTotal ? '' : 'total' });
    const switchText = isByTotal ? 'Change of total' : 'Change';
    const sorter = element(
      'button',
      { type: 'button', value: `sort ${title}`, title: 'Rank by what each explains, or by its total', onclick },
      switchText,
    );
    const head = [title, 'Before', 'After', sorter].map((label, column) =>
      element('th', { className: column % 3 ? 'side' : '' }, label),
    );
    return table(title.toLowerCase(), head, rows, `Nothing ${title.toLowerCase()}.`, list.length > MAX_ROWS);
  });
}

/** Self and total by function, or in a comparison what grew and what shrank. The search narrows the lists. */
export function showFunctionTables(view: ProfileView, state: UrlState): void {
  const isListed = state.get('search').trim() ? nameMatcher(state.get('search')) : () => true;
  const changes = view.comparison?.changes.filter(({ name }) => isListed(name));
  const box = byId('tables');
  // Reading or setting a position makes the browser lay the page out at once.
  const scrolled = state.get('function') ? [...box.children].map((scroller) => scroller.scrollTop) : [];
  refill(box, changes ? changeTables(view, changes, state) : [weightsTable(view, state, isListed)]);
  for (const [index, top] of scrolled.entries()) box.children[index]?.scrollTo({ top });
}
