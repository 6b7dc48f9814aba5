export const SYSTEM_PYTHON = '/usr/bin/python3';
/** Other interpreters go through the same tests when this lists them, separated by colons. */
export const PYTHONS = (process.env.STACKPROBE_TEST_PYTHONS ?? SYSTEM_PYTHON).split(':');
