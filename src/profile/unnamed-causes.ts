/** Why a frame has no name. docs/troubleshooting.md says what to do about each. */
export const UNNAMED_CAUSES = [
  'no_symbol',
  'generated_code',
  'kernel_symbols',
  'process_gone',
  'code_gone',
  'file_changed',
  'bad_file',
  'no_access',
  'slow_target',
  'not_read_yet',
  'reader_failed',
  'open_files',
  'memory_budget',
] as const;
export type UnnamedCause = (typeof UNNAMED_CAUSES)[number];

/** Something of a target's could not be read. */
export class Unreadable extends Error {
  constructor(
    readonly reason: UnnamedCause,
    message: string = reason,
  ) {
    super(message);
  }
}

export const reasonOf = (error: unknown): UnnamedCause =>
  error instanceof Unreadable ? error.reason : 'reader_failed';
