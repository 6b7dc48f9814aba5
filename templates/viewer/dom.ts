export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

/** Strings among the children become text, so no name is ever parsed as markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function swatch(colour: string): HTMLElement {
  const made = element('i', { className: 'swatch' });
  made.style.background = colour;
  return made;
}

/** Replaces an element's children. If one had the focus, the new one with the same `value` takes it over. */
export function refill(parent: HTMLElement, children: Node[]): void {
  const focused = parent.contains(document.activeElement)
    ? (document.activeElement as HTMLButtonElement).value
    : undefined;
  parent.replaceChildren(...children);
  [...parent.querySelectorAll('button')].find(({ value }) => value === focused)?.focus({ preventScroll: true });
}

/** Calls back when the element's width changes. */
export function onResize(target: HTMLElement, redraw: () => void): void {
  let width = target.clientWidth;
  new ResizeObserver(() => {
    if (target.clientWidth !== width) requestAnimationFrame(redraw);
    width = target.clientWidth;
  }).observe(target);
}
