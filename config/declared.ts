import type { Place } from './place.ts';

/** Something that the config names. `kind` is the tag that tells the variants of a union apart. */
export interface Declared<Kind extends string> {
  readonly kind: Kind;
  readonly name: string;
  readonly place: Place;
}

type JoinKind = 'stream-join' | 'table-join';

/** The kind as commands print it. They print "join" for a join of a stream and for a join of tables. */
export function kindOf<Kind extends string>({ kind }: { readonly kind: Kind }): Exclude<Kind, JoinKind> | 'join' {
  return kind === 'stream-join' || kind === 'table-join' ? 'join' : (kind as Exclude<Kind, JoinKind>);
}
