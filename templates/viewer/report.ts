// The script of a saved page, `-o x.html`. It answers the viewer's questions from the profile that is in it.

import { filtered } from '../../src/analysis/filter.js';
import { sliced } from '../../src/analysis/slice.js';
import { inWholeSlots } from '../../src/profile/profile.js';
import { fromPortable, type SavedPage } from '../../src/render/portable.js';
import { activity, newest, profile, type Source, timeline } from '../../src/viewer/answers.js';
import type { Answers, Route } from '../../src/viewer/api.js';
import { functionAnswer } from '../../src/viewer/function-answer.js';
import { Query } from '../../src/viewer/query.js';
import { inflatedJson } from '../inflate.js';
import { byId } from './dom.js';
import { Page } from './page.js';

function sourceOf(saved: SavedPage): Source {
  const whole = fromPortable(saved.profile);
  const { kind, span, times } = whole;
  return {
    fixed: { before: saved.before && fromPortable(saved.before), byShare: saved.byShare },
    kinds: async () => (kind ? [kind] : []),
    spanOf: async () => times && span,
    totalsIn: async () => undefined,
    async *piecesIn() {
      yield whole;
    },
    async read(_kind, range, filter) {
      const isPart = times && span && range && (range.fromMs > span.fromMs || range.untilMs < span.untilMs);
      return filtered(isPart ? sliced(whole, inWholeSlots(range, times.slotMs)) : whole, filter);
    },
  };
}

void inflatedJson<SavedPage>(byId('report').textContent).then((saved) => {
  const source = sourceOf(saved);
  const routes: { [Name in Route]: (source: Source, query: Query) => Promise<Answers[Name]> } = {
    timeline,
    profile,
    activity,
    newest,
    function: functionAnswer,
    findings: async () => ({ findings: [] }),
  };
  const page = new Page({
    part: 'hash',
    async ask<Name extends Route>(route: Name, text: string) {
      const query = new Query(`${text}&last=all`);
      const answer = await routes[route](source, query);
      if ('notes' in answer) answer.notes.unshift(...saved.notes);
      return { ...answer, warnings: query.warnings };
    },
  });
  for (const id of ['day-before', 'unusual', 'marks']) byId(id).hidden = true;
  if (location.hash === '' && saved.view) history.replaceState(null, '', `#${saved.view}`);
  void page.update();
});
