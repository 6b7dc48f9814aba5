import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { scratch } from '../support/cli.js';
import { build, WORKLOADS } from '../support/recording.js';

/** A native, a Java and a Python program and a Node service, which together keep two cores busy. Returns their commands. */
export function standardLoad() {
  const folder = scratch();
  execFileSync('javac', ['-d', folder, join(WORKLOADS, 'Orders.java')]);
  return [
    [build('shapes.cpp', [], { folder }), '100000'],
    ['java', '-Xmx256m', '-XX:-UsePerfData', '-cp', folder, 'Orders'],
    ['/usr/bin/python3', join(WORKLOADS, 'shop.py'), 'suspended'],
    [process.execPath, join(WORKLOADS, 'web-shop.cjs')],
  ];
}
