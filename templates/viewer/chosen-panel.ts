import type { Share } from '../../src/analysis/neighbours.js';
import { shortPath } from '../../src/profile/frames.js';
import { formatShare, formatValue, type Unit } from '../../src/profile/units.js';
import type { Answers } from '../../src/viewer/api.js';
import { byId, element, refill } from './dom.js';
import { barRow, functionRow, table, weightCell } from './tables.js';
import type { UrlState } from './url-state.js';

/** One function's lines, callers and callees, and for a wait its wakers. Shares are of the function's own total. */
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

  show({ total, self, callers, callees, lines, wakers, work }: Answers['function'], unit: Unit): void {
    const cell = (weight: number) => weightCell(weight, unit, total);
    const head = (...labels: string[]) => labels.map((label) => element('th', {}, label));
    const shares = (list: Share[]) =>
      list.map(({ name, weight }) => functionRow(this.state, name, weight / total, cell(weight)));
    const lineRows = lines.map(({ file, line, ...weights }) =>
      barRow(
        element('code', { title: `${file}:${line}` }, `${shortPath(file)}:${line}`),
        weights.total / total,
        cell(weights.self),
        cell(weights.total),
      ),
    );
    const wakerRows = wakers?.map(({ name, weight }) =>
      barRow(element('code', { title: name }, name), weight / total, cell(weight)),
    );
    const workRows = work?.map(({ name, leaf, isWaiting, weight }) =>
      functionRow(
        this.state,
        name,
        weight / total,
        element('td', { title: leaf, className: 'doing' }, isWaiting ? `waiting in ${leaf}` : 'on a CPU'),
        cell(weight),
      ),
    );
    byId('chosen-facts').textContent =
      `total ${formatValue(total, unit)}, of it in its own code ${formatShare(self, total)}`;
    refill(byId('chosen-tables'), [
      table('callers', head('Callers', 'Total'), shares(callers), 'None.'),
      table('callees', head('Callees', 'Total'), shares(callees), 'None.'),
      table('its-lines', head('Lines', 'Self', 'Total'), lineRows, 'No lines are known.'),
      ...(wakerRows ? [table('its-wakers', head('Woken by', 'Waited'), wakerRows, 'No long wait ended here.')] : []),
      ...(workRows?.length ? [table('work', head('Meanwhile the waker was in', '', 'Time'), workRows, '')] : []),
    ]);
  }
}
