import type { UnnamedCause } from '../profile/unnamed-causes.js';
import { FILE_REQUESTS } from './file-requests.js';
import { LINE_REQUESTS } from './line-requests.js';
import { MANAGED_REQUESTS } from './managed-requests.js';
import { PROCESS_REQUESTS } from './process-requests.js';

/** What a reader can be asked. Each takes plain data and descriptors, which it does not keep, and gives plain data. */
export const REQUESTS = {
  ...FILE_REQUESTS,
  ...LINE_REQUESTS,
  ...PROCESS_REQUESTS,
  ...MANAGED_REQUESTS,
};

export type RequestName = keyof typeof REQUESTS;
export type ArgumentOf<Name extends RequestName> = Parameters<(typeof REQUESTS)[Name]>[0];
export type AnswerOf<Name extends RequestName> = ReturnType<(typeof REQUESTS)[Name]>;

export interface Request {
  name: RequestName;
  argument: unknown;
}

export type Reply = ({ answer: unknown } | { reason: UnnamedCause; message: string }) & {
  /** What the reader has used so far. */
  cpuMs: number;
  residentBytes: number;
  privateBytes: number;
  /** The files that it has asked its opener for. */
  openings: number;
};
