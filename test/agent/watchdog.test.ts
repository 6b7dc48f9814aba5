import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { SYSTEM_PYTHON } from '../python/pythons.js';
import { scratch, until } from '../support/cli.js';
import { startWorkload } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';
import { startService } from './running-service.js';

const LISTENER = `import socket, sys
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind(sys.argv[1])
print('ready')
while True: print(listener.recv(4096).decode())`;

test('each aggregation that ends feeds the watchdog', needsKernel('gcc', SYSTEM_PYTHON), async (t) => {
  const path = join(scratch(), 'notify');
  const { output } = await startWorkload(t, [SYSTEM_PYTHON, '-uc', LISTENER, path]);
  // So long that its timer plays no part.
  const env = { ...process.env, NOTIFY_SOCKET: path, WATCHDOG_USEC: '3600000000' };
  const service = await startService(t, 'general = { aggregation_period = 1 }', { env });
  await service.aggregations(2);
  await service.stop();
  const fed = () => output.stdout.split('WATCHDOG=1').length - 1;
  await until('the last message', () => fed() >= service.statistics().length);
  assert.equal(fed(), service.statistics().length);
  assert.match(output.stdout, /READY=1.*WATCHDOG=1.*STOPPING=1/s);
});
