import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { busyService } from '../agent/running-service.js';
import { runInGuest } from './guest.js';

for (const kernel of ['6.1', '5.10'])
  test(`the packed package lives as a systemd service on Linux ${kernel}`, async (t) => {
    const script = readFileSync(new URL('service.sh', import.meta.url), 'utf8');
    const { status, output } = await runInGuest(script, {
      kernel,
      systemd: true,
      cpus: 1,
      timeoutMs: 2_400_000,
      files: { 'busy-service': busyService() },
    });
    assert.equal(status, 0, output);
    t.diagnostic(output.match(/^\[.*/gm).join('\n'));
  });
