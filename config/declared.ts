import type { Place } from './place.ts';

/** Something that the config names. `kind` is the tag that tells the variants of a union apart. */
export interface Declared<Kind extends string> {
  readonly kind: Kind;
  readonly name: string;
  readonly place: Place;
}

type JoinKind = 'stream-join' | 'table-join';

/** The kind as commands print it. Users know a join of a stream and a join of tables by one word. */
export function kindOf<Kind extends string>({ kind }: { readonly kind: Kind }): Exclude<Kind, JoinKind> | 'join' {
  return kind === 'stream-join' || kind === 'table-join' ? 'join' : (kind as Exclude<Kind, JoinKind>);
}
