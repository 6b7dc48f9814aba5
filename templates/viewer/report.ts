// The script of a saved page, `-o x.html`.

import type { SavedPage } from '../../src/render/portable.js';
import { activity, newest, outline, profile, type Source, timeline } from '../../src/viewer/answers.js';
import type { Answers, Route } from '../../src/viewer/api.js';
import { functionAnswer } from '../../src/viewer/function-answer.js';
import { Query } from '../../src/viewer/query.js';
import { inflatedJson } from '../inflate.js';
import { byId } from './dom.js';
import { Page } from './page.js';
import { SavedProfiles } from './saved-source.js';

void inflatedJson<SavedPage>(byId('report').textContent).then((saved) => {
  const profiles = new SavedProfiles(saved);
  const routes: { [Name in Route]: (source: Source, query: Query) => Promise<Answers[Name]> } = {
    timeline,
    outline,
    profile,
    activity,
    newest,
    function: functionAnswer,
    findings: async () => ({ findings: [], events: [] }),
  };
  const page = new Page({
    part: 'hash',
    async ask<Name extends Route>(route: Name, text: string) {
      const query = new Query(`${text}&last=all`);
      const answer = await routes[route](profiles.sourceFor(query.warnings), query);
      if ('notes' in answer) answer.notes.unshift(...saved.notes);
      return { ...answer, warnings: query.warnings };
    },
  });
  for (const id of ['day-before', 'unusual', 'marks']) byId(id).hidden = true;
  if (location.hash === '' && profiles.view) history.replaceState(null, '', `#${profiles.view}`);
  void page.update();
});
