// Builds elements from values. Text only ever becomes text nodes, so nothing from the server is taken for markup.

export type Child = Node | string | false | null | undefined;
type Attributes = Readonly<Record<string, string | number | boolean | undefined>>;

const SVG_TAGS = new Set(['svg', 'svg:a', 'g', 'path', 'rect', 'circle', 'text', 'polyline', 'title']);

export function el(tag: string, attributes: Attributes = {}, ...children: (Child | readonly Child[])[]): Element {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag.replace('svg:', ''))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes))
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  element.append(...children.flat().filter((child): child is Node | string => Boolean(child)));
  return element;
}

/** A child with a `data-key` is matched by that, and any other by its order among those with its tag. */
function byKey(parent: Element): Map<string, ChildNode> {
  const seen = new Map<string, number>();
  const keyed = Array.from(parent.childNodes, (child): [string, ChildNode] => {
    const key = `${child.nodeName} ${child instanceof Element ? child.getAttribute('data-key') : ''}`;
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return [`${key} ${seen.get(key)}`, child];
  });
  return new Map(keyed);
}

function patchTree(old: Element, fresh: Element): void {
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name) && name !== 'open') old.removeAttribute(name);
  for (const name of fresh.getAttributeNames())
    if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name)!);
  const oldChildren = byKey(old);
  const freshChildren = byKey(fresh);
  for (const [key, child] of oldChildren) if (!freshChildren.has(key)) child.remove();
  let next = old.firstChild;
  for (const [key, child] of freshChildren) {
    const kept = oldChildren.get(key);
    if (kept instanceof Element) patchTree(kept, child as Element);
    else if (kept && kept.nodeValue !== child.nodeValue) kept.nodeValue = child.nodeValue;
    if (kept && kept === next) next = kept.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

/** A button loses the focus while it is disabled, and gets it back afterwards unless the user has moved on. */
let disabledFocus: HTMLElement | undefined;

/** Changes `old` in place to match `fresh`, so that the focus, selections and open details survive a redraw. */
export function patch(old: Element, fresh: Element): void {
  const focused = document.activeElement === document.body ? disabledFocus : (document.activeElement as HTMLElement);
  patchTree(old, fresh);
  disabledFocus = focused?.matches(':disabled') ? focused : undefined;
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

type Cells = readonly (Child | readonly Child[])[];

/**
 * A heading that ends in `#` marks a column of numbers. On a phone each row becomes a block, whose cells repeat their
 * headings. Rows that have `keys` keep the focus when they move.
 */
export function table(headings: readonly string[], rows: readonly Cells[], keys: readonly string[] = []): Element {
  const labels = headings.map((heading) => heading.replace(/#$/, ''));
  const classOf = (column: number): Attributes => ({ class: headings[column]!.endsWith('#') && 'number' });
  const head = el(
    'tr',
    {},
    labels.map((label, column) => el('th', { scope: 'col', ...classOf(column) }, label)),
  );
  const body = rows.map((cells, row) =>
    el(
      'tr',
      { 'data-key': keys[row] },
      cells.map((cell, column) => el('td', { ...classOf(column), 'data-label': labels[column] }, cell)),
    ),
  );
  return el('div', { class: 'scroll' }, el('table', {}, el('thead', {}, head), el('tbody', {}, body)));
}

export function card(title: string, ...content: (Child | readonly Child[])[]): Element {
  return el('section', { class: 'card', 'aria-label': title, 'data-key': title }, el('h2', {}, title), ...content);
}

export function muted(...text: (Child | readonly Child[])[]): Element {
  return el('p', { class: 'muted' }, ...text);
}

const clickHandlers = new Map<string, () => void>();

/** `key` must be the only one of its name on the page. A redraw keeps the button, and replaces what it does. */
export function button(key: string, label: string, onClick: () => void, attributes: Attributes = {}): Element {
  clickHandlers.set(key, onClick);
  const element = el('button', { type: 'button', 'data-key': key, ...attributes }, label);
  element.addEventListener('click', () => clickHandlers.get(key)?.());
  return element;
}

export function pager(key: string, page: number, hasMore: boolean, turnTo: (page: number) => void): Element | false {
  if (page === 0 && !hasMore) return false;
  return el(
    'div',
    { class: 'actions pager' },
    button(`${key} previous`, 'Previous', () => turnTo(page - 1), { disabled: page === 0 }),
    el('span', { class: 'muted' }, `Page ${page + 1}`),
    button(`${key} next`, 'Next', () => turnTo(page + 1), { disabled: !hasMore }),
  );
}

export type Tone = 'good' | 'warn' | 'bad' | 'busy' | 'muted';

export function badge(tone: Tone, text: string): Element {
  return el('span', { class: `badge ${tone}` }, text);
}
