/** The address that tells hidden classes apart, or the hash that did so before JDK 15. */
const HIDDEN_SUFFIX = /[/+.]0x[0-9a-f]+$|\/\d+$/;
/** Classes that the JDK numbers in the order it happens to make them. */
const SERIAL_NUMBER = /(?<=\$\$Lambda)\$\d+$|(?<=\$Proxy|\.Generated\w{1,40}Accessor)\d+$|(?<=^jdk\.proxy)\d+/g;

const stableName = (className: string): string =>
  className.replace(HIDDEN_SUFFIX, '').replaceAll('/', '.').replace(SERIAL_NUMBER, '');

/** `package.Class.method`, the same in every run. The class may be in the JVM's form, with slashes. */
export function javaName(className: string, methodName: string): string {
  return `${stableName(className)}.${methodName}`;
}

const PRIMITIVES: Record<string, string | undefined> = {
  B: 'byte',
  C: 'char',
  D: 'double',
  F: 'float',
  I: 'int',
  J: 'long',
  S: 'short',
  Z: 'boolean',
};

/** Spells a class as Java's source does, so that the JVM's `[B` is `byte[]`. */
export function javaTypeName(className: string): string {
  const [, brackets = '', element = ''] = /^(\[*)(.*)$/s.exec(className) ?? [];
  if (brackets === '') return stableName(className);
  return (PRIMITIVES[element] ?? stableName(element.slice(1, -1))) + '[]'.repeat(brackets.length);
}
