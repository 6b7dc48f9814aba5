import type { Share } from '../../src/analysis/neighbours.js';
import { shortPath } from '../../src/profile/frames.js';
import { formatShare, formatValue, type Unit } from '../../src/profile/units.js';
import { type Answers, MAX_FUNCTION_ROWS } from '../../src/viewer/api.js';
import type { UrlState } from '../url-state.js';
import { byId, element, refill } from './dom.js';
import { barRow, functionRow, table, weightCell } from './tables.js';

/** One function's lines, callers and callees, and for a wait its wakers. Shares are of its own total. */
export class ChosenPanel {
  private name = '';

  constructor(private readonly state: UrlState) {
    byId('focus').onclick = () =>
      state.set({ focus: state.get('focus') === this.name ? '' : this.name, function: this.name, zoom: '' });
  }

  /** An empty name hides it. */
  begin(name: string): void {
    byId('chosen').hidden = name === '';
    byId('focus').ariaPressed = String(this.state.get('focus') === name);
    if (name === this.name) return;
    this.name = name;
    byId('chosen-name').textContent = name;
    byId('chosen-facts').textContent = '…';
    byId('chosen-tables').replaceChildren();
  }

  fail(message: string): void {
    byId('chosen-facts').textContent = message;
  }

  show({ total, wholeTotal, self, callers, callees, lines, wakers, work }: Answers['function'], unit: Unit): void {
    const cell = (weight: number, whole: number) => weightCell(weight, unit, whole);
    const list = (id: string, labels: string[], rows: HTMLElement[], emptyText: string) => {
      const head = labels.map((label) => element('th', {}, label));
      return table(id, head, rows.slice(0, MAX_FUNCTION_ROWS), emptyText, rows.length > MAX_FUNCTION_ROWS);
    };
    const shares = (all: Share[]) =>
      all.map(({ name, weight }) => functionRow(this.state, name, weight / total, cell(weight, total)));
    const lineRows = lines.map(({ file, line, ...weights }) =>
      barRow(
        element('code', { title: `${file}:${line}` }, `${shortPath(file)}:${line}`),
        weights.total / wholeTotal,
        cell(weights.self, wholeTotal),
        cell(weights.total, wholeTotal),
      ),
    );
    // A function that ends others' waits has more of those than of its own.
    const wholeOf = (all: Share[] = []) =>
      Math.max(
        wholeTotal,
        all.reduce((sum, { weight }) => sum + weight, 0),
      );
    const [waited, worked] = [wholeOf(wakers), wholeOf(work)];
    const wakerRows = wakers?.map(({ name, weight }) =>
      barRow(element('code', { title: name }, name), weight / waited, cell(weight, waited)),
    );
    const workRows = work?.map(({ name, leaf, isWaiting, weight }) =>
      functionRow(
        this.state,
        name,
        weight / worked,
        element('td', { title: leaf, className: 'doing' }, isWaiting ? `waiting in ${leaf}` : 'on a CPU'),
        cell(weight, worked),
      ),
    );
    byId('chosen-facts').textContent =
      `total ${formatValue(total, unit)}, of it in its own code ${formatShare(self, total)}`;
    refill(byId('chosen-tables'), [
      list('its-lines', ["The function's lines", 'Self', 'Total'], lineRows, 'No lines are known.'),
      ...(wakerRows ? [list('its-wakers', ['Woken by', 'Waited'], wakerRows, 'No long wait ended here.')] : []),
      ...(workRows?.length ? [list('work', ['Meanwhile the waker was in', 'Doing', 'Time'], workRows, '')] : []),
      list('callers', ['Callers', 'Total'], shares(callers), 'None.'),
      list('callees', ['Callees', 'Total'], shares(callees), 'None.'),
    ]);
  }
}
