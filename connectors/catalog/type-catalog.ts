// Maps a Postgres type to its encoding, through the base of a domain and the element of an array.
import type { Database } from '../protocol/database.ts';
import { arrayOf } from './array-type.ts';
import { BUILT_IN_TYPES, type ColumnType, TEXT } from './column-types.ts';

interface TypeFacts {
  oid: number;
  /** It is null unless the type is built into Postgres. */
  name: string | null;
  base: number;
  modifier: number;
  element: number;
  delimiter: string;
}

const TYPE_FACTS = `
  WITH RECURSIVE types AS (
    SELECT oid, typbasetype, typelem FROM pg_type WHERE oid = ANY($1)
    UNION SELECT t.oid, t.typbasetype, t.typelem FROM pg_type t JOIN types ON t.oid IN (types.typbasetype, types.typelem))
  SELECT oid, CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname END AS name, t.typbasetype AS base,
    typtypmod AS modifier, CASE WHEN typinput = 'array_in'::regproc THEN t.typelem ELSE 0 END AS element,
    typdelim AS delimiter
  FROM types JOIN pg_type t USING (oid)`;

const NO_MODIFIER = -1;

export class TypeCatalog {
  private readonly facts = new Map<number, TypeFacts>();
  private readonly announced = new Map<number, ColumnType>();

  constructor(private readonly database: Database) {}

  /** Looks up the types that are not known yet. Call it before `typeOf` and `hasOneText`. */
  async load(oids: readonly number[]): Promise<this> {
    const unknown = oids.filter((oid) => !this.facts.has(oid));
    const found =
      unknown.length > 0 ? await this.database.query<TypeFacts>('look up types', TYPE_FACTS, [unknown]) : [];
    for (const facts of found) this.facts.set(facts.oid, facts);
    return this;
  }

  /** Takes a type message of the stream. It is used for a type that has been dropped from the catalog since. */
  announce({ oid, schema, name }: { oid: number; schema: string; name: string }): void {
    const named = (plain: string): ColumnType => (schema === '' && BUILT_IN_TYPES.get(plain)) || TEXT;
    this.announced.set(oid, name.startsWith('_') ? arrayOf(named(name.slice(1)), ',') : named(name));
  }

  typeOf(oid: number): ColumnType {
    const facts = this.facts.get(oid);
    if (!facts) return this.announced.get(oid) ?? TEXT;
    if (facts.base !== 0) return this.typeOf(facts.base);
    if (facts.element === 0) return BUILT_IN_TYPES.get(facts.name ?? '') ?? TEXT;
    return arrayOf(withoutArrays(this.typeOf(facts.element)), this.facts.get(facts.element)!.delimiter);
  }

  /** Whether equal values are always printed alike. */
  hasOneText(oid: number, modifier: number): boolean {
    const facts = this.facts.get(oid)!;
    if (facts.base !== 0) return this.hasOneText(facts.base, facts.modifier);
    if (facts.element !== 0) return this.hasOneText(facts.element, modifier);
    return facts.name === 'numeric' ? modifier !== NO_MODIFIER : !/^(float\d|interval)$/.test(facts.name ?? '');
  }
}

/** An array within an array or a key stays text. */
export function withoutArrays(type: ColumnType): ColumnType {
  return type.avro.type === 'union' ? TEXT : type;
}
