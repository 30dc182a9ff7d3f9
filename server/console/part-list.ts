// Lists parts and tables, and finds them by their names.
import type { Node } from '../../ops/overview.ts';
import { badge, el, table } from './dom.ts';
import { count, plural, staleness } from './format.ts';
import { linkTo } from './links.ts';
import { paged } from './panels.ts';
import { problemsOf, type View } from './view.ts';

const ROWS_PER_PAGE = 25;

export function stateBadges(view: View, node: Node): (Element | false)[] {
  const problems = problemsOf(view, node).length;
  const state = node.status?.state;
  const tone = state === 'running' && problems === 0 ? 'good' : 'muted';
  return [
    state !== undefined && badge(tone, state.replace('-', ' ')),
    problems > 0 && badge('bad', plural(problems, 'problem')),
  ];
}

/** Those with a problem come first, and then the parts. Within each, the order is the config's. */
export function byUrgency(view: View, nodes: readonly Node[]): Node[] {
  const rank = (node: Node): number => (problemsOf(view, node).length > 0 ? 0 : 2) + (node.status ? 0 : 1);
  return [...nodes].sort((a, b) => rank(a) - rank(b));
}

/** Gives the nodes whose kind and name hold every word. One that has just this name comes first. */
export function search(view: View, text: string): Node[] {
  const wanted = text.trim().toLowerCase();
  const words = wanted.split(/\s+/);
  const found = view.overview.nodes.filter(({ kind, name }) =>
    words.every((word) => `${kind} ${name}`.toLowerCase().includes(word)),
  );
  const isExact = ({ name }: Node): number => Number(name.toLowerCase() === wanted);
  return byUrgency(view, found).sort((a, b) => isExact(b) - isExact(a));
}

export function partList(view: View, key: string, nodes: readonly Node[]): Element {
  const [shown, buttons] = paged(view, key, nodes, ROWS_PER_PAGE);
  const rows = shown.map((node) => [
    [linkTo(node), ' ', el('span', { class: 'kind' }, node.kind)],
    stateBadges(view, node),
    staleness(node),
    node.status?.lag === undefined ? '–' : count(node.status.lag),
  ]);
  const keys = shown.map(({ id }) => id);
  return el('div', { class: 'parts' }, table(['Name', 'State', 'Staleness#', 'Lag#'], rows, keys), buttons);
}
