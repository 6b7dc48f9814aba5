import { readlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { readProc, statusField } from '../../linux/procfs.js';
import type { MappedFile } from '../../symbolize/mapped-files.js';
import type { Process } from '../../targets/process-table.js';
import type { ProbeContext } from '../probes/probe.js';

const MAX_ENVIRONMENT_BYTES = 2 << 20;
const STOP_POLL_MS = 2;
const MAX_STOP_POLLS = 500;

/**
 * The probes stop the user's own command as it starts, and at each exec. This gives `prepare` the files that the new
 * program is about to map, and then lets it go on.
 */
export async function whileHeld(
  { preloader }: Pick<ProbeContext, 'preloader'>,
  { pid, rights }: Process,
  prepare: (expected: MappedFile[]) => Promise<void>,
): Promise<void> {
  try {
    // The notice comes a moment before the signal.
    const isRunning = () => /^[RSD]$/.test(statusField(readProc(`${pid}/status`), 'State')[0] ?? '');
    for (let polls = 0; polls < MAX_STOP_POLLS && isRunning(); polls++) await sleep(STOP_POLL_MS);
    const variables = (readProc(`${pid}/environ`, MAX_ENVIRONMENT_BYTES) ?? '').split('\0');
    const environment = Object.fromEntries(variables.map((text) => /^([^=]*)=?(.*)/s.exec(text)?.slice(1) ?? []));
    await prepare(preloader.loadProgram({ path: readlinkSync(`/proc/${pid}/exe`), rights }, environment));
  } finally {
    letGo(pid);
  }
}

export function letGo(pid: number): void {
  try {
    process.kill(pid, 'SIGCONT');
  } catch {
    // It has been killed meanwhile.
  }
}
