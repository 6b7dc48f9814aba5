#!/usr/bin/env node
import '../base/no-debugger.js';
import { CommanderError } from 'commander';
import { codeOf, type Failure, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { programFor } from './program.js';

/** Each command is a bundle with its own copy of the class. */
const isFailure = (error: unknown): error is Failure => error instanceof Error && 'exitStatus' in error;

function exitStatusOf(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  log.error(messageOf(error));
  if (isFailure(error)) return error.exitStatus;
  if (process.env.STACKPROBE_DEBUG) console.error(error);
  return 1;
}

// A reader such as `head` may close the pipe early; that is its choice, not our failure.
process.stdout.on('error', (error) => process.exit(codeOf(error) === 'EPIPE' ? 0 : exitStatusOf(error)));

programFor(process.argv[2])
  .then((program) => program.parseAsync())
  .catch((error: unknown) => {
    process.exitCode = exitStatusOf(error);
  });
