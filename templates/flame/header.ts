// SVG text cannot wrap, so where scripts run, the header is set again as HTML.

export const byId = <T extends Element>(id: string) => document.querySelector(`#${id}`) as T;

function add(parent: Element, tag: string, text: string | null = ''): HTMLElement {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag)) as HTMLElement;
  element.textContent = text;
  return element;
}

/** Gives the box that opens under the summary. */
function addDetails(parent: Element, summary: string | null): HTMLElement {
  const details = add(parent, 'details');
  add(details, 'summary', summary);
  return add(details, 'div');
}

export function setHeaderAsHtml(): void {
  const [heading, links] = byId('header').children;
  heading.textContent = byId('heading').textContent;
  let processes: Element | undefined;
  for (const link of byId('links').children) {
    if (link.getAttribute('rel') === 'item') processes ??= addDetails(links, 'Processes');
    const copy = add(processes ?? links, 'a', link.textContent);
    for (const { name, value } of link.attributes) copy.setAttribute(name, value);
  }
  const facts = byId('facts');
  add(facts, 'div', byId('scope').textContent).id = 'scope';
  const trust = addDetails(facts, byId('trust').getAttribute('aria-label'));
  trust.textContent = byId('trust').textContent;
  trust.parentElement?.setAttribute('id', 'trust');
  add(facts, 'div', byId('note').textContent).id = 'note';
  for (const swatch of byId('legend').children) {
    const entry = add(byId('colours'), 'span');
    add(entry, 'span', '■').style.color = swatch.getAttribute('fill') ?? '';
    entry.append(swatch.nextSibling?.textContent?.trimEnd() ?? '');
  }
  byId('still').remove();
  byId('top').removeAttribute('display');
}
