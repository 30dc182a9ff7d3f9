// Describes columns' types from Postgres's catalog, through the base of a domain and the element of an array or a range.
import type { PostgresType } from '../../schema/postgres-type.ts';
import type { Database } from '../protocol/database.ts';
import { type CollationFacts, collationFacts, collationOf, FOLDS_ONLY_ASCII } from './collations.ts';

/** A type as a column has it. */
export interface TypeUse {
  readonly typeOid: number;
  readonly modifier: number;
  /** Without it, the type's own collation holds. */
  readonly collation?: CollationFacts | null;
}

interface TypeFacts {
  oid: number;
  name: string;
  kind: PostgresType['kind'] | null;
  base: number;
  modifier: number;
  /** The element of an array, or the bounds of a range or a multirange. */
  element: number;
  delimiter: string;
  labels: string[];
  collation: CollationFacts | null;
  foldsOnlyAscii: boolean;
}

const ELEMENT = `CASE WHEN t.typinput = 'array_in'::regproc THEN t.typelem
  ELSE coalesce((SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)), 0) END`;
const COLLATION =
  'coalesce((SELECT rngcollation FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)), t.typcollation)';

// OFFSET 0 keeps Postgres from scanning all types, of which each table adds two, where it needs a few by their OIDs.
const FROM_TYPES = 'FROM types, LATERAL (SELECT * FROM pg_type WHERE oid = types.oid OFFSET 0) t';

const TYPE_FACTS = `
  WITH RECURSIVE types (oid) AS (
    SELECT unnest($1::oid[])
    UNION SELECT unnest(ARRAY[t.typbasetype, ${ELEMENT}]) ${FROM_TYPES})
  SELECT t.oid, typname AS name, typbasetype AS base, typtypmod AS modifier, ${ELEMENT} AS element, typdelim AS delimiter,
    CASE WHEN typinput = 'array_in'::regproc THEN 'array' WHEN typtype = 'e' THEN 'enum' WHEN typtype = 'c' THEN 'composite'
      WHEN typtype = 'r' THEN 'range' WHEN typtype = 'm' THEN 'multirange'
      WHEN typnamespace = 'pg_catalog'::regnamespace AND t.oid < 16384 THEN NULL
      WHEN EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e' OFFSET 0)
        THEN 'extension' ELSE 'other' END AS kind,
    array(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS labels,
    ${collationFacts(COLLATION)} AS collation, typname = 'citext' AND ${FOLDS_ONLY_ASCII} AS "foldsOnlyAscii"
  ${FROM_TYPES}`;

const NO_MODIFIER = -1;
/** Postgres adds the size of a value's header to the modifiers of `numeric`, `char` and `varchar`. */
const HEADER_BYTES = 4;
const FIRST_USER_OID = 16384;

/** Postgres's own types never change, and are made of no others. Most tables have only those. */
const builtInTypes = new WeakMap<Database, Map<number, TypeFacts>>();

/** Some types, as the catalog had them at one moment. */
export class TypeCatalog {
  private constructor(private readonly facts: ReadonlyMap<number, TypeFacts>) {}

  static async load(database: Database, uses: readonly TypeUse[]): Promise<TypeCatalog> {
    const oids = uses.map(({ typeOid }) => typeOid);
    const builtIn = builtInTypes.get(database) ?? new Map<number, TypeFacts>();
    builtInTypes.set(database, builtIn);
    if (oids.every((oid) => builtIn.has(oid))) return new TypeCatalog(builtIn);
    const found = await database.query<TypeFacts>('look up types', TYPE_FACTS, [oids]);
    for (const facts of found) if (facts.oid < FIRST_USER_OID) builtIn.set(facts.oid, facts);
    return new TypeCatalog(new Map(found.map((facts) => [facts.oid, facts])));
  }

  /** It is false for a type that has been dropped. The other methods take only types that exist. */
  has({ typeOid }: TypeUse): boolean {
    return this.facts.has(typeOid);
  }

  describe({ typeOid, modifier, collation: given }: TypeUse): PostgresType {
    const facts = this.facts.get(typeOid)!;
    const { name, kind, labels } = facts;
    const collation = given ?? facts.collation;
    if (facts.base !== 0) return this.describe({ typeOid: facts.base, modifier: facts.modifier, collation });
    if (kind === 'enum') return { name, kind, labels };
    if (kind && facts.element !== 0) {
      const element = this.describe({ typeOid: facts.element, modifier, collation });
      return { name: kind === 'array' ? `_${element.name}` : name, kind, element };
    }
    const collated = collation ? collationOf(collation) : undefined;
    const folding = facts.foldsOnlyAscii && { foldsOnlyAscii: true as const };
    if (kind) return { name, kind, ...(collated && { collation: collated }), ...folding };
    return { name, ...limitsOf(name, modifier), ...(collated?.ordersByCodePoint === false && { collation: collated }) };
  }

  /** Gives the character between the elements of an array of this type, or of this array. */
  delimiterOf({ typeOid }: Pick<TypeUse, 'typeOid'>): string {
    const { base, kind, element, delimiter } = this.facts.get(typeOid)!;
    if (base !== 0) return this.delimiterOf({ typeOid: base });
    return kind === 'array' ? this.facts.get(element)!.delimiter : delimiter;
  }
}

function limitsOf(name: string, modifier: number): Pick<PostgresType, 'precision' | 'scale' | 'length'> {
  if (modifier === NO_MODIFIER) return {};
  if (name === 'bit' || name === 'varbit') return { length: modifier };
  const limit = modifier - HEADER_BYTES;
  if (name === 'bpchar' || name === 'varchar') return { length: limit };
  // The scale is a signed number in the lowest 11 bits.
  return name === 'numeric' ? { precision: limit >> 16, scale: (limit << 21) >> 21 } : {};
}

/** Whether equal values are always printed alike. */
export function hasOneText({ name, kind, scale, element }: PostgresType): boolean {
  if (kind === 'array') return hasOneText(element!);
  if (kind) return true;
  return name === 'numeric' ? scale !== undefined : !/^(float\d|interval)$/.test(name);
}
