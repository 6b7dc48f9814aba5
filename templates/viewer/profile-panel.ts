import { describeBaseline } from '../../src/analysis/comparison.js';
import { withoutLine } from '../../src/analysis/neighbours.js';
import { FRAME_CHOICES } from '../../src/analysis/shape.js';
import { describeTrust, type Scope } from '../../src/analysis/summary.js';
import { hasIdleWaits, KINDS } from '../../src/profile/kinds.js';
import { formatShare, type Unit } from '../../src/profile/units.js';
import { legendOf } from '../../src/render/colours.js';
import { describeMatches, type FlameGraph, nameMatcher } from '../../src/render/flame-graph.js';
import { scopeLineOf, trustLineOf } from '../../src/render/headings.js';
import type { ProfileView } from '../../src/render/view.js';
import type { Answers, Outline } from '../../src/viewer/api.js';
import type { UrlState } from '../url-state.js';
import { byId, choice, element, refill, showValue, swatch } from './dom.js';
import { showFunctionTables } from './function-tables.js';
import { GraphView } from './graph-view.js';

const SWITCHES = ['lines', 'group', 'inverted', 'wakers', 'hide-idle'] as const;
const FRAME_TITLES = {
  all: 'Every frame',
  user: "Without the kernel's and the runtime's own",
  own: 'Each stack ends in your own code',
};
/** A comparison has too few samples if chance may move a function by more than this share of the total. */
const USEFUL_RESOLUTION = 0.1;

/** The header, graph and tables of one profile. */
export class ProfilePanel {
  unit: Unit = 'samples';
  private readonly search = byId<HTMLInputElement>('search');
  private readonly own = byId<HTMLInputElement>('own');
  private readonly graph: GraphView;
  private inTables?: { view: ProfileView; choices: string };

  constructor(private readonly state: UrlState) {
    const { search, own } = this;
    const reset = () => state.set({ zoom: '', search: '', function: '', focus: '' });
    this.graph = new GraphView((zoom) => state.set({ zoom }));
    search.oninput = () =>
      state.set({ search: search.value, function: '' }, state.get('search') ? 'replaceState' : 'pushState');
    own.onchange = () => state.set({ own: own.value.trim() });
    for (const name of SWITCHES) {
      const box = byId<HTMLInputElement>(name);
      box.onchange = () =>
        state.set({
          [name]: box.checked ? (box.getAttribute('value') ?? '1') : '',
          ...(name === 'inverted' && { zoom: '' }),
        });
    }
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

  /** Shows a first graph, and nothing that would need exact figures. */
  showOutline({ scope, graph }: Outline): void {
    this.showSurroundings(scope, graph);
    for (const id of ['notes', 'trust', 'earlier-trust', 'baseline', 'empty', 'matched', 'advice', 'tables'])
      byId(id).replaceChildren();
    byId('trust-brief').textContent = 'Adding up the exact figures…';
    byId('results').hidden = false;
    this.inTables = undefined;
    this.graph.show({ graph, kind: scope.kind, matches: this.matchesIn(graph), zoom: '', isOutline: true });
  }

  /** Returns the function that is chosen: in a table, or else by a zoom. */
  show({ view, notes, advice = '' }: Answers['profile']): string {
    const { state } = this;
    const { summary, graph, comparison } = view;
    const [search, picked] = [state.get('search'), state.get('function')];
    this.showSurroundings(summary, graph);
    const hasFewSamples = comparison && comparison.resolution > USEFUL_RESOLUTION;
    byId('notes').textContent = [
      ...notes,
      ...(hasFewSamples ? ['there are few samples, so only large changes are more than chance'] : []),
    ].join(' · ');

    byId('trust-brief').textContent = trustLineOf(summary);
    byId('trust').textContent = describeTrust(summary).join(' · ');
    byId('earlier-trust').textContent = comparison ? `Before: ${describeTrust(comparison.baseline).join(' · ')}` : '';
    byId('baseline').textContent = comparison ? describeBaseline(comparison.baseline, comparison.scale) : '';
    byId('advice').textContent = advice;

    const emptyText =
      notes.length > 0 && (summary.span || !summary.kind)
        ? 'No stack matches in this range. Filters match whole names; * stands for anything.'
        : `Nothing ${summary.span || !summary.kind ? 'was measured' : 'is stored'} in this range.`;
    const isEmpty = summary.total === 0 && !comparison?.changes.length;
    byId('empty').textContent = isEmpty ? emptyText : '';
    byId('results').hidden = isEmpty;
    const matches = this.matchesIn(graph);
    const zoomed = this.graph.show({ graph, kind: summary.kind, matches, zoom: state.get('zoom') });
    // The table knows a function's total even where the graph has left its lightest frames out.
    const exact = zoomed === 0 && !state.get('lines') && view.functions.find(({ name }) => name === picked)?.total;
    byId('matched').textContent =
      (search.trim() || picked) &&
      (exact ? `Matched ${formatShare(exact, summary.total)}` : describeMatches(graph, matches, zoomed));
    // A zoom leaves the tables as they are.
    const choices = JSON.stringify(state.pick(['search', 'function', 'sort']));
    if (view !== this.inTables?.view || choices !== this.inTables.choices) showFunctionTables(view, state);
    this.inTables = { view, choices };
    return picked || (zoomed > 0 ? graph.names[graph.nameIds[zoomed]] : '');
  }

  private matchesIn({ names }: FlameGraph): boolean[] {
    const [search, picked] = [this.state.get('search'), this.state.get('function')];
    return names.map(picked ? (name) => name === picked || withoutLine(name) === picked : nameMatcher(search));
  }

  /** Shows what is around the graph: its scope, the controls and the legend. */
  private showSurroundings(scope: Scope, graph: FlameGraph): void {
    const { state } = this;
    if (this.search.value !== state.get('search')) this.search.value = state.get('search');
    this.unit = graph.unit;
    for (const name of SWITCHES)
      byId<HTMLInputElement>(name).checked = !!state.get(name) && state.get(name) !== 'process';
    const frames = state.get('frames') || 'all';
    refill(
      byId('frames'),
      FRAME_CHOICES.map((name) =>
        choice(name, name === frames, () => state.set({ frames: name === 'all' ? '' : name }), FRAME_TITLES[name]),
      ),
    );
    showValue(this.own, state.get('own'));
    this.own.hidden = frames !== 'own';
    byId('idle-switch').hidden = !hasIdleWaits(scope.kind);
    byId('wakers-switch').hidden = !(scope.kind && KINDS[scope.kind].countsWaits);
    byId<HTMLButtonElement>('reset').disabled = state.pick(['search', 'function', 'zoom', 'focus']).length === 0;
    byId('scope').textContent = scopeLineOf(scope);
    byId('scope').dataset.total = String(scope.total);
    byId('legend').replaceChildren(
      ...legendOf(graph, scope.kind).map(({ label, colour }) => element('span', {}, swatch(colour), label)),
    );
  }
}
