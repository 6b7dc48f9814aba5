// Express, on one event loop.
const { existsSync } = require('node:fs');
const express = require('express');

const products = Array.from({ length: 2000 }, (_, id) => ({ id, name: `product ${(id * 7919) % 2000}` }));

function rankProducts() {
  let score = 0;
  for (let round = existsSync('slower-ranking') ? 1000 : 200; round > 0; round--)
    for (const { id, name } of products) score = (score + id * name.length) % 1009;
  return score;
}

function rebuildIndex() {
  let hash = 0;
  for (const { user } = process.cpuUsage(); process.cpuUsage().user - user < 600_000; )
    for (let step = 0; step < 1e5; step++) hash = (hash * 31 + step) | 0;
  return hash;
}

setInterval(() => existsSync('blocking-index') && rebuildIndex(), 4000);
express()
  .get('/', (_, response) => response.json({ score: rankProducts() }))
  .listen(process.env.PORT_catalog, '127.0.0.1');
