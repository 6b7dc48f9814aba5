import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { openPage, settled } from '../support/browser.js';
import { REPO, scratch, stackprobe } from '../support/cli.js';
import { needsKernel } from '../support/requirements.js';

test(
  'a function that slows down halfway comes first in the viewer and in diff',
  needsKernel('gcc', 'unshare', 'chromium'),
  async (t) => {
    const [program, trigger] = ['slows-down', 'trigger'].map((name) => join(scratch(), name));
    execFileSync('gcc', ['-O1', '-fno-omit-frame-pointer', '-o', program, join(REPO, 'test/workloads/slows-down.c')]);
    const config =
      'general = { aggregation_period = 1; period = 1; cpu_budget_percent = 0; }; http = { listen = "127.0.0.1:0"; };';
    const service = await startService(t, config, { setUp: `${program} ${trigger} &` });
    const [, url] = await service.logged(/viewer at (\S+)/);
    await service.stores(/\]slows-down;_start;.*;main;encode_reply/);
    const beginning = new Date().toISOString();
    await service.aggregations(5);
    writeFileSync(trigger, '');
    const halfway = new Date().toISOString();
    await service.aggregations(6);

    const page = await openPage(
      t,
      `${url}?comm=slows-down&base-from=${beginning}&base-until=${halfway}&from=${halfway}`,
    );
    await settled(page);
    assert.equal(await page.locator('#grew tbody button').first().textContent(), 'encode_reply');
    await page.close();
    assert.equal((await service.stop()).status, 0);

    const selection = ['--comm', 'slows-down', '--output-dir', service.folder];
    const { status, stdout } = await stackprobe([
      'diff',
      `${beginning}..${halfway}`,
      `${halfway}..`,
      '--json',
      '--fail-above',
      '10',
      ...selection,
    ]);
    assert.deepEqual([status, JSON.parse(stdout).functions[0].name], [3, 'encode_reply']);
  },
);
