import { describeBaseline } from '../../src/profile/analysis/comparison.js';
import { describeScope, describeTrust } from '../../src/profile/analysis/summary.js';
import { formatShare } from '../../src/profile/units.js';
import { legendOf } from '../../src/profile/view/colours.js';
import { matchedWeight, nameMatcher } from '../../src/profile/view/flame-graph.js';
import type { ProfileView } from '../../src/profile/view/view.js';
import { byId, element, swatch } from './dom.js';
import { showFunctionTables } from './function-tables.js';
import { GraphView } from './graph-view.js';
import type { UrlState } from './url-state.js';

/** The header, graph and tables of one profile: the lower half of the viewer, and all of a saved page. */
export class ProfilePanel {
  private readonly search = byId<HTMLInputElement>('search');
  private readonly inverted = byId<HTMLInputElement>('inverted');
  private readonly graph: GraphView;

  constructor(private readonly state: UrlState) {
    const { search, inverted } = this;
    const reset = () => state.set({ zoom: '', search: '', function: '' });
    this.graph = new GraphView((zoom) => state.set({ zoom }));
    search.oninput = () =>
      state.set({ search: search.value, function: '' }, state.get('search') ? 'replaceState' : 'pushState');
    inverted.onchange = () => state.set({ inverted: inverted.checked ? '1' : '', zoom: '' });
    byId('reset').onclick = reset;
    addEventListener('keydown', (event) => {
      const isTyping = event.target instanceof HTMLInputElement;
      if (event.key === 'Escape' && (!isTyping || event.target === search)) reset();
      if (event.key === '/' && !isTyping) {
        event.preventDefault();
        search.focus();
      }
    });
  }

  show(view: ProfileView, emptyText: string): void {
    const { state } = this;
    const { summary, graph, comparison } = view;
    const [search, picked] = [state.get('search'), state.get('function')];
    if (this.search.value !== search) this.search.value = search;
    this.inverted.checked = !!state.get('inverted');
    byId<HTMLButtonElement>('reset').disabled = !(search || picked || state.get('zoom'));

    byId('scope').textContent = describeScope(summary).join(' · ');
    byId('scope').dataset.total = String(summary.total);
    byId('trust').textContent = describeTrust(summary).join(' · ');
    byId('baseline').textContent = comparison
      ? [describeBaseline(comparison.baseline, comparison.scale), ...describeTrust(comparison.baseline)].join(' · ')
      : '';
    byId('legend').replaceChildren(
      ...legendOf(graph, summary.kind).map(({ label, colour }) => element('span', {}, swatch(colour), label)),
    );

    const isEmpty = summary.total === 0 && !comparison?.changes.length;
    byId('empty').textContent = isEmpty ? emptyText : '';
    byId('results').hidden = isEmpty;
    const matches = graph.names.map(picked ? (name) => name === picked : nameMatcher(search));
    const exact = view.functions.find(({ name }) => name === picked)?.total;
    const share = formatShare(exact ?? matchedWeight(graph, matches), summary.total);
    byId('matched').textContent = (search || picked) && `Matched ${graph.isWhole || exact ? '' : 'at least '}${share}`;
    this.graph.show({ graph, kind: summary.kind, matches, zoom: state.get('zoom') });
    showFunctionTables(view, state);
  }
}
