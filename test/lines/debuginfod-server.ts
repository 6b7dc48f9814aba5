import { createServer } from 'node:http';
import { withElfAt } from '../../src/symbolize/debug-files/debug-folders.js';

export const buildIdOf = (path) => withElfAt(path, (elf) => elf.buildId);

export async function serveFiles(t, answer) {
  const asked = [];
  const server = createServer((request, response) => {
    asked.push(request.url);
    answer(/^\/buildid\/(\w+)\/debuginfo$/.exec(request.url)?.[1], response, request);
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  t.after(() => server.close().closeAllConnections());
  return { asked, url: `http://127.0.0.1:${server.address().port}` };
}
