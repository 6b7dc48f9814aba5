import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { scratch, until } from '../support/cli.js';
import { build, Stacks } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

test(
  'after 5,000 distinct short-lived binaries, memory and open files have levelled off',
  needsKernel('gcc'),
  async (t) => {
    // Every one of them blocks, so offcpu meets them all, where on-CPU samples would miss most.
    const config = `general = { aggregation_period = 1; period = 2; whitelist_enable = true; cpu_budget_percent = 0 };
    flame_name = { offcpu = true }; application = ({ comm = "program" })`;
    const folder = scratch();
    const setUp = `(until [ -e ${folder}/go ]; do sleep 0.1; done; ${build('many-programs.c')} 5000 ${folder}) &`;
    const service = await startService(t, config, { setUp });
    mkdirSync(`${folder}/go`);
    const count = (...condition) =>
      execFileSync('find', [
        `/proc/${service.pid}/fd`,
        '-ignore_readdir_race',
        '-type',
        'l',
        ...condition,
        '-printf',
        '.',
      ]).length;
    // The probes hold some hundreds of descriptors from the start, so those are counted apart.
    const [openFiles, probeFiles] = [
      () => count('!', '-lname', 'anon_inode:b*'),
      () => count('-lname', 'anon_inode:b*'),
    ];
    const levels = [];
    for (let ran = 500; ran <= 5000; ran += 500) {
      await service.logged(new RegExp(`^ran ${ran}$`, 'm'));
      const megabytes = Math.round((service.statistics().at(-1)?.rss_bytes ?? 0) / 2 ** 20);
      levels.push({ files: openFiles(), probeFiles: probeFiles(), megabytes });
    }
    // How many are held meanwhile depends on how far the readers are behind, and so on the machine's load.
    await until(
      'the files to be let go',
      () => count('-lname', '*/program-*') === 0 && openFiles() < 50 + 8 * availableParallelism(),
    );
    await service.stop();
    t.diagnostic(levels.map(({ files, megabytes }) => `${files} files, ${megabytes} MB`).join('; '));
    const named = new Set(
      new Stacks(service.stored('offcpu')).matching(/;main;/).map(({ stack }) => stack.split(';')[0]),
    );
    assert.ok(named.size > 2000, `${named.size} programs were opened in time`);
    const peak = (part, key) => Math.max(...part.map((level) => level[key]));
    assert.ok(Math.min(...levels.slice(5).map(({ files }) => files)) < 150 + 8 * availableParallelism());
    assert.ok(peak(levels.slice(5), 'probeFiles') <= peak(levels.slice(0, 5), 'probeFiles') + 10);
    assert.ok(peak(levels.slice(7), 'megabytes') <= peak(levels.slice(0, 7), 'megabytes') + 10);
  },
);
