// The kernels that distributions ship by default. docs/architecture.md has the same rows, and a test compares them.

const WITHOUT_BLOCKED = 'Everything, but a wait shows only once it ends';

/** Each row is a distribution, its kernel, what that gives, and whether stackprobe was run on that kernel. */
export const DISTRIBUTIONS = [
  ['Debian 11', '5.10', WITHOUT_BLOCKED, 'Yes'],
  ['Debian 12', '6.1', 'Everything', 'Yes'],
  ['Debian 13', '6.12', 'Everything', "Debian 12's build of it"],
  ['openEuler 22.03', '5.10', WITHOUT_BLOCKED, 'No'],
  ['Ubuntu 22.04', '5.15', WITHOUT_BLOCKED, 'No'],
  ['RHEL 9', '5.14', 'Whole stacks; the rest depends on its backports', 'No'],
  ['Amazon Linux 2023, openEuler 24.03, Ubuntu 24.04', '6.1 to 6.8', 'Everything', 'No'],
  ['Amazon Linux 2', '4.14, 5.10', 'Not supported: its glibc 2.26 is too old', 'No'],
  ['RHEL 8, Ubuntu 20.04', '4.18, 5.4', 'Not supported', 'No'],
];

export function distributionTable(): string {
  const rows = [['Distribution', 'Linux', 'Gives', 'Run'], ...DISTRIBUTIONS];
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const lines = rows.map((row) => row.map((cell, column) => cell.padEnd(widths[column])).join('  '));
  return lines.map((line) => `${line.trimEnd()}\n`).join('');
}
