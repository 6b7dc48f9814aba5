import { withoutPackage } from '../profile/java-names.js';

/** The geometry that the renderer and the SVG's own script share, in pixels. */
export const SVG_LAYOUT = { width: 1200, margin: 12, header: 100, footer: 34, row: 17, characterWidth: 6.7 };

export function svgHeight(maxDepth: number, { header, row, footer } = SVG_LAYOUT): number {
  return header + (Math.max(maxDepth, 2) + 1) * row + footer;
}

/** As much of a name as fits in a frame this wide. A Java method gives up its package first, which says least. */
export function fittedLabel(fullName: string, width: number): string {
  const room = Math.floor((width - 6) / SVG_LAYOUT.characterWidth);
  if (room < 3) return '';
  const name = fullName.length > room ? withoutPackage(fullName) : fullName;
  if (name.length <= room && /^[ -~]*$/.test(name)) return name;
  const characters = Array.from(name.slice(0, 2 * room + 2));
  let used = 0;
  // East Asian scripts and emoji take two cells.
  const cut = characters.findIndex((character) => {
    used += character >= '\u2e80' ? 2 : 1;
    return used > room;
  });
  return cut < 0 ? name : `${characters.slice(0, cut - 1).join('')}…`;
}
