// A leak planted in a Rust program whose allocator is jemalloc, from crates.io.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratch } from '../support/cli.js';
import { assertNear, record } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const MAIN = `#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;
#[inline(never)]
fn parses(n: usize) -> usize {
    let text = format!("[{}0]", "{\\"name\\": \\"an order\\", \\"lines\\": [1, 2, 3]},".repeat(n % 40));
    serde_json::from_str::<serde_json::Value>(&text).unwrap().to_string().len()
}
#[inline(never)]
fn leaks(n: usize) { std::hint::black_box(vec![n as u8 | 1; 5000].leak()); }
fn main() { for n in 0..8000 { leaks(parses(n)); } }`;

test(
  'a leak in Rust with jemalloc shows within 10%, and nothing else does',
  needsKernel('cargo', 'make'),
  async (t) => {
    const cwd = scratch();
    const cargo = (...words) => execFileSync('cargo', words, { cwd, stdio: 'pipe' });
    cargo('init', '--name', 'orders');
    cargo('add', 'tikv-jemallocator', 'serde_json');
    writeFileSync(join(cwd, 'src/main.rs'), MAIN);
    cargo('build', '--release');
    const stacks = await record(['--type', 'memleak', '--', join(cwd, 'target/release/orders')]);
    t.diagnostic(`${stacks.weight(/;orders::leaks;/)} of ${stacks.total} bytes`);
    assertNear(stacks.weight(/;orders::main;orders::leaks;/), 40e6, 10);
    assertNear(stacks.total, 40e6, 10);
  },
);
