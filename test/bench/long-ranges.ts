import { STACKPROBE, scratch } from '../support/cli.js';
import { measureCommand, spreadOf } from './measure-command.js';
import { END_MS, repeatStore } from './repeated-store.js';
import { measurePage, measureRequest } from './viewer.js';

const HOUR_MS = 3600_000;
const iso = (beforeEndMs) => new Date(END_MS - beforeEndMs).toISOString();

/** Times queries of an hour and of a day, which is made from the windows of a service that has run on a real load. */
export async function benchmarkRanges({ store, node = process.execPath, runs = 5 }) {
  if (!store) return undefined;
  const folder = scratch();
  await repeatStore(store, folder, 24.5);
  const command = (...words) => measureCommand([node, STACKPROBE[1], ...words, '--output-dir', folder]);
  const queries = {
    'explain of an hour': () => command('explain'),
    'explain of a day': () => command('explain', '--from', iso(24 * HOUR_MS)),
    'top of the last hour': () => command('top', '--from', iso(HOUR_MS)),
    'page from serve': () => measurePage(folder, true),
    'page from the service': () => measurePage(folder, false),
  };
  const [hour, shown] = ['', 'shown-'].map((prefix) => `${prefix}from=${iso(HOUR_MS)}&${prefix}until=${iso(0)}`);
  const routes = {
    newest: '',
    timeline: '',
    findings: shown,
    outline: hour,
    profile: hour,
    activity: `${shown}&search=parse`,
    function: `${hour}&function=main`,
    download: `${hour}&format=svg`,
  };
  for (const [route, query] of Object.entries(routes))
    queries[`api/${route} of an hour`] = () => measureRequest(folder, `api/${route}?${query}`);
  const figures = {};
  for (const [name, measure] of Object.entries(queries)) {
    const measured = [];
    while (measured.length < runs) measured.push(await measure());
    figures[name] = spreadOf(measured);
  }
  return figures;
}
