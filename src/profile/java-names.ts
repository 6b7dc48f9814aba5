/** The address that tells hidden classes apart, or the hash that did so before JDK 15. */
const HIDDEN_SUFFIX = /[/+.]0x[0-9a-f]+$|\/\d+$/;
/** Classes that the JDK numbers in the order it happens to make them. */
const SERIAL_NUMBER = /(?<=\$\$Lambda)\$\d+$|(?<=\$Proxy|\.Generated\w{1,40}Accessor)\d+$|(?<=^jdk\.proxy)\d+/g;

/** `package.Class.method`, the same in every run. The class may be in the JVM's form, with slashes. */
export function javaName(className: string, methodName: string): string {
  const stable = className.replace(HIDDEN_SUFFIX, '').replaceAll('/', '.').replace(SERIAL_NUMBER, '');
  return `${stable}.${methodName}`;
}
