// The console's addresses. They lie in the fragment, so they work under whatever path a proxy serves the page.
import type { Node } from '../../ops/overview.ts';
import { el } from './dom.ts';

type Named = { readonly kind: string; readonly name: string };

export type Address =
  | { readonly page: 'home' | 'config' }
  | { readonly page: 'search'; readonly words: string }
  | ({ readonly page: 'part' } & Named);

export function addressOf(hash: string): Address {
  const [path = '', query] = hash.replace(/^#\/?/, '').split('?');
  const [kind = '', name] = path.split('/');
  // A name has only letters, digits and "-", "_" or ".", of which a browser escapes the letters beyond ASCII.
  if (name) return { page: 'part', kind, name: new URLSearchParams(`name=${name}`).get('name')! };
  if (kind === 'config') return { page: 'config' };
  const words = new URLSearchParams(query).get('q');
  return words ? { page: 'search', words } : { page: 'home' };
}

export const searchHref = (words: string): string => (words ? `#/?${new URLSearchParams({ q: words })}` : '#/');
export const hrefOf = ({ kind, name }: Named): string => `#/${kind}/${encodeURIComponent(name)}`;

export function linkTo(node: Pick<Node, 'name'> & Named): Element {
  return el('a', { href: hrefOf(node), class: 'name' }, node.name);
}
