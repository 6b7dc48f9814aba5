// An HTTP service on loopback that answers with JSON, and the customers who keep it busy.
const { createHash } = require('node:crypto');
const { Agent, createServer, request } = require('node:http');
const { json } = require('node:stream/consumers');

const CUSTOMERS = 4;
const products = Array.from({ length: 2000 }, (_, id) => ({ id, name: `product ${id}`, cents: (id * 7919) % 10_000 }));

const search = (words) => products.filter(({ name }) => name.includes(words)).sort((a, b) => a.cents - b.cents);

async function answer(incoming, response) {
  const { words } = await json(incoming);
  const body = JSON.stringify(search(words).slice(0, 20));
  response.writeHead(200, { ETag: createHash('sha1').update(body).digest('hex') }).end(body);
}

async function shop(port) {
  const options = { host: '127.0.0.1', port, method: 'POST', agent: new Agent({ keepAlive: true }) };
  for (let visit = 0; ; visit++) {
    const question = JSON.stringify({ words: String(visit % 100) });
    await json(await new Promise((resolve) => request(options, resolve).end(question)));
  }
}

// With no time-outs, as a slow machine may leave a connection idle for long.
const patient = { keepAliveTimeout: 0, requestTimeout: 0, headersTimeout: 0 };
const server = createServer(patient, answer).listen(0, '127.0.0.1', () => {
  for (let customer = 0; customer < CUSTOMERS; customer++) shop(server.address().port);
});
