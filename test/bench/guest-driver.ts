// Runs inside the guest: each profiler in turn, at 97 Hz, sending to a receiver on loopback.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { costBetween, costOf } from './process-cost.js';

/** After the first upload. Under emulation, the load's compilers and Node's are at work for this long. */
const WARM_UP_S = 300;
const MAX_START_S = 600;
const WINDOW_S = 60;
/** A gRPC message of no bytes. */
const EMPTY_MESSAGE = Buffer.alloc(5);

let uploads = 0;
/** OpenTelemetry's, since the warm-up ended. */
let messages = [];
createServer((request, response) => request.resume().on('end', () => response.end(() => uploads++))).listen(
  4040,
  '127.0.0.1',
);
createHttp2Server((request, response) => {
  const pieces = [];
  request.on('data', (piece) => pieces.push(piece));
  request.on('end', () => {
    uploads++;
    messages.push(Buffer.concat(pieces).subarray(EMPTY_MESSAGE.length).toString('base64'));
    response.addTrailers({ 'grpc-status': '0' });
    response.writeHead(200, { 'content-type': 'application/grpc' }).end(EMPTY_MESSAGE);
  });
}).listen(4317, '127.0.0.1');

async function measure(command) {
  const [program, ...args] = command.split(' ');
  const child = spawn(program, args, { stdio: ['ignore', 2, 2] });
  uploads = 0;
  for (let seconds = 0; uploads === 0 && child.exitCode === null && seconds < MAX_START_S; seconds++) await sleep(1000);
  if (uploads === 0) throw new Error(`${program} sent nothing`);
  const atFirstUpload = costOf(child.pid);
  await sleep(WARM_UP_S * 1000);
  const warmUpCpuPercent = costBetween(atFirstUpload, costOf(child.pid)).totalCpuPercent.toPrecision(3);
  const [windows, fromMs] = [[], Date.now()];
  messages = [];
  for (let before = costOf(child.pid); windows.length < Number(process.argv[2]); ) {
    await sleep(WINDOW_S * 1000);
    const after = costOf(child.pid);
    windows.push(costBetween(before, after));
    before = after;
  }
  child.kill();
  await once(child, 'exit');
  return { warmUpCpuPercent, windows, fromMs, messages };
}

const stackprobe = await measure(
  'stackprobe run -c /work/files/settings --output-dir /work/out/profiles --pyroscope 127.0.0.1:4040',
);
const otel = await measure(
  './otel -collection-agent=127.0.0.1:4317 -disable-tls -samples-per-second=97 -reporter-interval=30s -send-error-frames',
);
writeFileSync('/work/out/runs.json', JSON.stringify({ stackprobe, otel }));
process.exit(0);
