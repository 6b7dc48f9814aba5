/** UNSIGNED5, from OpenJDK's utilities/unsigned5.hpp. From JDK 20 it leaves out the zero byte. */
export function readUnsigned5(nextByte: () => number, jdk: number): number {
  const excluded = jdk >= 20 ? 1 : 0;
  let sum = 0;
  for (let index = 0, scale = 1; ; index++, scale *= 64) {
    const byte = nextByte();
    sum += (byte - excluded) * scale;
    if (byte < 192 || index === 4) return sum;
  }
}
