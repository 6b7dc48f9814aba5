/** A failure that the user can act on. It is printed as its message alone, never with a stack trace. */
export class Failure extends Error {
  readonly exitStatus: number = 1;
}

/** Wrong arguments or settings. */
export class UsageError extends Failure {
  override readonly exitStatus: number = 2;
}

/** Bytes from a file or a process that do not follow their format, or pass one of its limits. */
export class FormatError extends Failure {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

/** Reads an optional part of a file, and gives nothing if it is damaged. Damage then costs that part alone. */
export function unlessMalformed<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof FormatError) return undefined;
    throw error;
  }
}
