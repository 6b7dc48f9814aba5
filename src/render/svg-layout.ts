import { shorterLabels } from './labels.js';

/** The geometry that the renderer and the SVG's own script share, in pixels. */
export const SVG_LAYOUT = { width: 1200, margin: 12, header: 100, footer: 12, row: 17, characterWidth: 6.7 };

export function svgHeight(maxDepth: number, { header, row, footer } = SVG_LAYOUT): number {
  return header + (Math.max(maxDepth, 2) + 1) * row + footer;
}

/** Gives as much of a frame's text as fits in this width. The function's own name is the last to go. */
export function fittedLabel(text: string, width: number): string {
  const room = Math.floor((width - 6) / SVG_LAYOUT.characterWidth);
  if (room < 3) return '';
  let shortest = '';
  for (const label of shorterLabels(text)) {
    if (label.length <= room && /^[ -~]*$/.test(label)) return label;
    const characters = Array.from(label.slice(0, 2 * room + 2));
    let used = 0;
    // East Asian scripts and emoji take two cells.
    const cut = characters.findIndex((character) => {
      used += character >= '\u2e80' ? 2 : 1;
      return used > room;
    });
    if (cut < 0) return label;
    shortest = `${characters.slice(0, cut - 1).join('')}…`;
  }
  return shortest;
}
