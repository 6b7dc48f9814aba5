// SVG text cannot wrap, so where scripts run, the header is set again as HTML.

export const byId = <T extends Element>(id: string) => document.querySelector(`#${id}`) as T;

function add(parent: Element, tag: string, text: string | null): HTMLElement {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag)) as HTMLElement;
  element.textContent = text;
  return element;
}

export function setHeaderAsHtml(): void {
  const header = byId('header');
  const [heading, links] = header.children;
  heading.textContent = byId('heading').textContent;
  for (const link of byId('links').children) {
    const copy = add(links, 'a', link.textContent);
    for (const { name, value } of link.attributes) copy.setAttribute(name, value);
  }
  for (const id of ['scope', 'trust', 'note']) add(byId('facts'), 'div', byId(id).textContent).id = id;
  for (const swatch of byId('legend').children) {
    const entry = add(byId('colours'), 'span', '');
    add(entry, 'span', '■').style.color = swatch.getAttribute('fill') ?? '';
    entry.append(swatch.nextSibling?.textContent?.trimEnd() ?? '');
  }
  byId('still').remove();
  for (const id of ['top', 'bottom']) byId(id).removeAttribute('display');
}
