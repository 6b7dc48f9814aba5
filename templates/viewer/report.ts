// The script of a saved page, `-o x.html`.
import type { FlameGraph } from '../../src/profile/view/flame-graph.js';
import type { ProfileView } from '../../src/profile/view/view.js';
import { byId } from './dom.js';
import { ProfilePanel } from './profile-panel.js';
import { UrlState } from './url-state.js';
import './panel.css';

const { view, invertedGraph } = JSON.parse(byId('report').textContent) as {
  view: ProfileView;
  invertedGraph: FlameGraph;
};
const state = new UrlState('hash', show);
const panel = new ProfilePanel(state);

function show(): void {
  panel.show(state.get('inverted') ? { ...view, graph: invertedGraph } : view, 'Nothing was measured in this profile.');
}

show();
