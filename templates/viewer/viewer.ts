// The script of the served page.
import { KINDS } from '../../src/profile/kinds.js';
import { DEFAULT_LAST, type TimelineAnswer } from '../../src/viewer/api.js';
import { rangeParameters } from './controls.js';
import { byId, choice, element, refill } from './dom.js';
import { Page } from './page.js';

const DOWNLOADS = { SVG: 'svg', HTML: 'html', folded: 'folded', pprof: 'pb.gz' };
const PRESETS = ['15m', '1h', '6h', '24h', '7d', 'all'];

function showHeader({ kinds, kind, ranges }: TimelineAnswer): void {
  const { state } = page;
  byId('nothing-stored').hidden = !!ranges;
  byId('missing-kind').textContent = kind;
  if (!ranges) byId('profile').hidden = true;
  const chooseKind = (type: string) => state.set({ type, zoom: '', function: '', focus: '' });
  refill(
    byId('kinds'),
    kinds.map((name) => choice(name, name === kind, () => chooseKind(name), KINDS[name].title)),
  );
  const last = state.get('shown-from') ? '' : state.get('last') || DEFAULT_LAST;
  const cleared = { at: '', ...rangeParameters(''), ...rangeParameters('base-'), ...rangeParameters('shown-') };
  refill(
    byId('presets'),
    PRESETS.map((name) => choice(name, name === last, () => state.set({ ...cleared, last: name }))),
  );
}

const page: Page = new Page({
  part: 'search',
  async ask(route, query, signal) {
    const response = await fetch(`api/${route}?${query}`, { signal }).catch(() => {
      throw new Error('The server does not answer. Is stackprobe still running?');
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  },
  onTimeline: showHeader,
  onProfile({ view: { summary } }, selection) {
    const links = Object.entries(DOWNLOADS).map(([label, format]) =>
      element(
        'a',
        { href: `api/download?${new URLSearchParams([...selection, ['format', format]])}`, download: '' },
        label,
      ),
    );
    byId('downloads').replaceChildren(...(summary.total > 0 ? ['Download', ...links] : []));
    if (summary.host) byId('host').textContent = summary.host;
    document.title = summary.host ? `${summary.kind} on ${summary.host} · stackprobe` : 'stackprobe';
  },
});

byId('refresh').onclick = () => {
  page.forget();
  page.state.set({ at: '', ...rangeParameters('shown-') }, 'replaceState');
};
byId('retry').onclick = () => {
  page.forget();
  void page.update();
};
void page.update();
