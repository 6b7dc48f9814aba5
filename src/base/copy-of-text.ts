/** In V8 a part of a string keeps the whole string in memory, and a copy does not. */
export const copyOfText = (part: string): string => Buffer.from(part).toString();
