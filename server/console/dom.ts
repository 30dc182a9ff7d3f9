// Builds elements from values. Text only ever becomes text nodes, so nothing from the server is taken for markup.

type Child = Node | string | false | null | undefined;
type Attributes = Readonly<Record<string, string | number | boolean | undefined>>;

const SVG_TAGS = new Set(['svg', 'g', 'path', 'rect', 'circle', 'text', 'polyline', 'title']);

export function el(tag: string, attributes: Attributes = {}, ...children: (Child | readonly Child[])[]): Element {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes))
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  element.append(...children.flat().filter((child): child is Node | string => Boolean(child)));
  return element;
}

/** Changes `old` in place to match `fresh`, so that the focus, selections and open details survive a redraw. */
export function patch(old: Element, fresh: Element): void {
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name) && name !== 'open') old.removeAttribute(name);
  for (const name of fresh.getAttributeNames())
    if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name)!);
  const oldChildren = Array.from(old.childNodes);
  const freshChildren = Array.from(fresh.childNodes);
  for (const [at, child] of freshChildren.entries()) {
    const current = oldChildren[at];
    if (!current) old.append(child);
    else if (current.nodeName !== child.nodeName) current.replaceWith(child);
    else if (current instanceof Element) patch(current, child as Element);
    else if (current.nodeValue !== child.nodeValue) current.nodeValue = child.nodeValue;
  }
  for (const extra of oldChildren.slice(freshChildren.length)) extra.remove();
}

/** A heading that ends in `#` marks a column of numbers. */
export function table(headings: readonly string[], rows: readonly (readonly (Child | readonly Child[])[])[]): Element {
  const classOf = (column: number): Attributes => ({ class: headings[column]!.endsWith('#') && 'number' });
  const head = el(
    'tr',
    {},
    headings.map((heading, column) => el('th', { scope: 'col', ...classOf(column) }, heading.replace(/#$/, ''))),
  );
  const body = rows.map((cells) =>
    el(
      'tr',
      {},
      cells.map((cell, column) => el('td', classOf(column), cell)),
    ),
  );
  return el('div', { class: 'scroll' }, el('table', {}, el('thead', {}, head), el('tbody', {}, body)));
}

export type Tone = 'good' | 'warn' | 'bad' | 'busy' | 'muted';

export function badge(tone: Tone, text: string): Element {
  return el('span', { class: `badge ${tone}` }, text);
}
