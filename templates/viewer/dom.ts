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

/** Makes one of a row of buttons, of which one is on. */
export function choice(value: string, isOn: boolean, onclick: () => void, title = ''): HTMLElement {
  return element('button', { type: 'button', value, ariaPressed: String(isOn), title, onclick }, value);
}

/** For each field, this holds the value that it was last given, and what it made of that. */
const given = new WeakMap<HTMLInputElement, { value: string; shown: string }>();

export const isEdited = (field: HTMLInputElement): boolean => field.value !== (given.get(field)?.shown ?? '');

/** Leaves alone what is being typed, and what was typed in a field whose value has not changed meanwhile. */
export function showValue(field: HTMLInputElement, value: string): void {
  const isTyping =
    field === document.activeElement &&
    isEdited(field) &&
    field.type === 'search' &&
    field.value.startsWith(value) &&
    value !== '';
  if (value === (given.get(field)?.value ?? '') || isTyping) {
    if (isTyping) given.set(field, { value, shown: value });
    return;
  }
  field.value = value;
  given.set(field, { value, shown: field.value });
}

interface DragListener {
  move(start: PointerEvent, now: PointerEvent): void;
  drop(start: PointerEvent, end: PointerEvent): void;
  /** This is called after a drop too. */
  leave(): void;
}

/** Pointer events bring touch as well as the mouse. */
export function onDrag(target: HTMLElement, listener: DragListener): void {
  target.onpointerdown = (start) => {
    if (start.button !== 0 || start.target instanceof HTMLButtonElement) return;
    target.setPointerCapture(start.pointerId);
    target.onpointermove = (event) => listener.move(start, event);
    target.onpointerup = (event) => listener.drop(start, event);
    target.onlostpointercapture = () => {
      target.onpointermove = null;
      target.onpointerup = null;
      listener.leave();
    };
  };
}

/** Calls back when the element's width changes. */
export function onResize(target: HTMLElement, redraw: () => void): void {
  let width = target.clientWidth;
  new ResizeObserver(() => {
    if (target.clientWidth !== width) requestAnimationFrame(redraw);
    width = target.clientWidth;
  }).observe(target);
}
