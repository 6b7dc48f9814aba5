// Which reader gets a request. A reader is far quicker at what it has done before, as V8 has compiled that code, and it has
// the scripts that it read. So large files go to one reader, which grows and then ends, and runtimes' code to another.

import type { RequestName } from './requests.js';

/** Another reader is worth its start once the requests under way have taken this long, not counting waits for a CPU. */
const SLOW_MS = 150;
/** A request that can wait gets another reader only after this long. */
const VERY_SLOW_MS = 1000;

export interface Work {
  name: RequestName;
  /** `urgent` goes first, as its answer may soon be gone. `batch` is not worth the start of another reader. */
  pace?: 'urgent' | 'batch' | 'long';
}

type Specialty = 'large files' | 'code';

export interface Candidate {
  job?: Work & { spentMs: number };
  /** Until the reader has started, another would be no quicker to answer. */
  hasStarted?: boolean;
  specialty?: Specialty;
}

const goesThroughFile = ({ name }: Work): boolean => name === 'table' || name === 'symbols';

/** A search for lines or for a debug file mostly reads little, however large the file is. */
const isLarge = (work: Work): boolean => work.pace === 'long' && (work.name === 'traits' || goesThroughFile(work));

export const specialtyOf = (work: Work): Specialty | undefined =>
  isLarge(work) ? 'large files' : work.name === 'code' ? 'code' : undefined;

/** A request can wait if nothing that it reads is about to vanish, or if it is a batch that has waited for seconds already. */
const canWait = (work: Work): boolean =>
  work.pace === 'batch' ||
  work.pace === 'long' ||
  goesThroughFile(work) ||
  ['lines', 'demangle', 'perfMap'].includes(work.name);

/** Requests of one sort get the same choice. */
export const sortOf = ({ name, pace }: Work): string => `${name} ${pace}`;

/** Takes the readers that are getting on with their work, oldest first. */
export function chooseReader<Reader extends Candidate>(
  readers: Reader[],
  work: Work,
  mayStart: boolean,
): Reader | 'wait' | 'start' {
  const ofLargeFiles = readers.filter(({ specialty }) => specialty === 'large files');
  let suited = readers.filter((reader) => !ofLargeFiles.includes(reader));
  if (ofLargeFiles.length > 0 && (isLarge(work) || goesThroughFile(work))) suited = ofLargeFiles;
  else if (isLarge(work)) suited = suited.filter(({ specialty }) => !specialty);
  const isSlow = ({ job, hasStarted }: Reader) =>
    job &&
    ((isLarge(job) && !canWait(work)) || (hasStarted && job.spentMs >= (canWait(work) ? VERY_SLOW_MS : SLOW_MS)));
  // Spread over all readers, a trickle of work would keep each of them alive.
  const first = suited.find((reader) => !isSlow(reader));
  if (first) return first.job ? 'wait' : first;
  if (isLarge(work) && mayStart) return 'start';
  return readers.find(({ job }) => !job) ?? (mayStart && readers.every(isSlow) ? 'start' : 'wait');
}
