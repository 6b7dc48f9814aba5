// The script of the served page.
import { hasIdleWaits, KINDS, type TypeName } from '../../src/profile/kinds.js';
import { type Answer, DEFAULT_LAST, type Route, type TimelineAnswer } from '../../src/viewer/api.js';
import { rangeParameters } from './controls.js';
import { byId, choice, element, refill } from './dom.js';
import { Page } from './page.js';

const DOWNLOADS = { SVG: 'svg', HTML: 'html', folded: 'folded', pprof: 'pb.gz' };
/** How often a live page asks whether there is a newer profile. */
const POLL_MS = 5000;
/** With any of these, someone is looking into something, and the page stays as it is. */
const IN_USE = ['from', 'until', 'shown-from', 'base-from', 'zoom', 'function'] as const;
const PRESETS = ['15m', '1h', '6h', '24h', '7d', 'all'];

const live = byId<HTMLInputElement>('live');
let shownUntilMs: number | undefined;

function showHeader({ kinds, kind, ranges }: TimelineAnswer): void {
  const { state } = page;
  shownUntilMs = ranges?.atMs;
  byId('nothing-stored').hidden = !!ranges;
  byId('missing-kind').textContent = kind;
  if (!ranges) byId('profile').hidden = true;
  const chooseKind = (type: TypeName) =>
    state.set({ type, zoom: '', function: '', focus: '', 'hide-idle': hasIdleWaits(type) ? '1' : '' });
  refill(
    byId('kinds'),
    kinds.map((name) => choice(name, name === kind, () => chooseKind(name), KINDS[name].title)),
  );
  const last = state.get('shown-from') ? '' : state.get('last') || DEFAULT_LAST;
  const cleared = {
    at: '',
    finding: '',
    ...rangeParameters(''),
    ...rangeParameters('base-'),
    ...rangeParameters('shown-'),
  };
  refill(
    byId('presets'),
    PRESETS.map((name) => choice(name, name === last, () => state.set({ ...cleared, last: name }))),
  );
}

async function ask<Name extends Route>(route: Name, query: string, signal?: AbortSignal): Promise<Answer<Name>> {
  const response = await fetch(`api/${route}?${query}`, { signal }).catch(() => {
    throw new Error('The server does not answer. Is stackprobe still running?');
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const page: Page = new Page({
  part: 'search',
  ask,
  onTimeline: showHeader,
  onGraph({ kind, host, total }, selection) {
    const links = Object.entries(DOWNLOADS).map(([label, format]) =>
      element(
        'a',
        { href: `api/download?${new URLSearchParams([...selection, ['format', format]])}`, download: '' },
        label,
      ),
    );
    byId('downloads').replaceChildren(...(total > 0 ? ['Download', ...links] : []));
    if (host) byId('host').textContent = host;
    document.title = host ? `${kind} on ${host} · stackprobe` : 'stackprobe';
  },
});

function refresh(): void {
  page.forget();
  page.state.set({ at: '', ...rangeParameters('shown-') }, 'replaceState');
}

const mayFollow = (): boolean =>
  live.checked &&
  !document.hidden &&
  document.body.ariaBusy === 'false' &&
  page.state.pick(IN_USE).length === 0 &&
  !document.querySelector(':is(#timeline, #heat, #findings, #results):hover');

async function follow(): Promise<void> {
  const query = new URLSearchParams(page.state.pick(['type']));
  // A server that is away is asked again, and the page keeps what it has.
  const answer = mayFollow() ? await ask('newest', query.toString()).catch(() => undefined) : undefined;
  if (answer && answer.untilMs !== shownUntilMs && mayFollow()) refresh();
  setTimeout(follow, POLL_MS);
}

live.checked = !page.state.get('at');
setTimeout(follow, POLL_MS);
byId('refresh').onclick = refresh;
byId('retry').onclick = () => {
  page.forget();
  void page.update();
};
void page.update();
