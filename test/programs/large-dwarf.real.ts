import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { childrenOf, startService } from '../agent/running-service.js';
import { openElf } from '../elf/fixtures.js';
import { scratch } from '../support/cli.js';
import { build } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const DWARF_BYTES = 500 << 20;
const PERIOD_S = 2;
const FILLER = `#include <regex>
#include <map>
__attribute__((used)) static bool holds(const std::map<std::string, std::regex> &all, const std::string &text) {
  return std::regex_search(text, all.at(text)) || std::regex_match(text, std::regex(text));
}`;

const dwarfBytesIn = (path, counts = /^\.debug_/) =>
  openElf(path).sections.reduce((sum, { name, size }) => sum + (counts.test(name) ? size : 0), 0);

/** Hundreds of units of the standard library's templates, beside the one that runs. */
function largeProgram() {
  const [source, object] = ['filler.cpp', 'filler.o'].map((name) => join(scratch(), name));
  writeFileSync(source, FILLER);
  execFileSync('g++', ['-O2', '-g', '-c', source, '-o', object]);
  // The linker merges their strings.
  const copies = Array(Math.ceil(DWARF_BYTES / dwarfBytesIn(object, /^\.debug_(?!str|line_str)/))).fill(object);
  return build('inlined.cpp', ['-g', '-fuse-ld=lld', ...copies]);
}

test('500 MB of DWARF delay no aggregation, and no reader takes 300 MB', needsKernel('g++', 'ld.lld'), async (t) => {
  const program = largeProgram();
  assert.ok(dwarfBytesIn(program) >= DWARF_BYTES);
  const config = `general = { aggregation_period = ${PERIOD_S}; cpu_budget_percent = 0 }`;
  const service = await startService(t, config, { setUp: `${program} 999 &` });
  let peakMb = 0;
  const watch = setInterval(() => {
    for (const { command, status } of childrenOf(service.pid))
      if (command.includes('reader.js')) peakMb = Math.max(peakMb, (/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? 0) >> 10);
  }, 100);
  t.after(() => clearInterval(watch));
  await service.stores(/;main;shop::Cart::sixty;/);
  await service.aggregations(3);
  const lines = service.statistics();
  const longest = Math.max(...lines.map(({ seconds }) => seconds));
  t.diagnostic(`${dwarfBytesIn(program) >> 20} MB of DWARF, read within ${lines.length - 3} aggregations`);
  t.diagnostic(`the longest took ${longest} s, and a reader at most ${peakMb} MB`);
  assert.ok(longest < 1.25 * PERIOD_S && peakMb > 0 && peakMb < 300);
});
