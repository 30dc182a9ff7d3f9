// Some migrations change a table's rows, and Postgres streams nothing for them. To detect those, the cut stores each
// table's shape: a summary of its entries in the catalog.
import { digest } from '../../base/digest.ts';

export interface CatalogFacts {
  /** It changes whenever any of the other facts does. */
  readonly fingerprint: string;
  /** The table's OID. */
  readonly origin: number;
  /** The numbers of the key's columns. */
  readonly key: string | null;
  /** Identifies the table's entry in the publication. It is null while the table is not published. */
  readonly membership: string | null;
  /** The relations that hold the rows: the table itself, or its partitions. */
  readonly leaves: readonly (readonly [oid: number, file: number, ...more: unknown[]])[];
  /**
   * A column's `revision` is the transaction that last altered it. `hasOldValue` says that it was added with a default,
   * which the older rows have too.
   */
  readonly columns: readonly (readonly [number: number, name: string, revision: string, hasOldValue: boolean])[];
  /** The labels of the columns' enums. The fields of their composite types are listed too, with the OID 0. */
  readonly labels: readonly (readonly [oid: number, label: string])[];
  /** The labels of the enums that are the bounds of the columns' ranges. */
  readonly boundLabels?: readonly string[];
  /** The OIDs of the tables that inherit from it. */
  readonly children?: readonly number[];
}

/** The number of a list's last entry, and a digest of the entries up to it. So an addition counts as no change. */
type Summary = readonly [last: number, digest: string];

export interface Shape extends Pick<CatalogFacts, 'fingerprint' | 'origin' | 'key' | 'membership'> {
  /** The schema that the table's rows had with this shape. */
  readonly schemaId: number;
  /** The numbers of the columns that its fields hold, and the excluded columns. The first release stored neither. */
  readonly numbers?: readonly number[];
  readonly excluded?: readonly (readonly [name: string, number: number])[];
  readonly leaves: Summary;
  readonly columns: Summary;
  readonly labels: Summary;
}

type NumberedEntries = readonly (readonly [number, ...unknown[]])[];

function summarize(entries: NumberedEntries, last = entries.at(-1)?.[0] ?? 0): Summary {
  const covered = entries.filter(([number]) => number <= last);
  return [last, digest(covered, 8)];
}

export function shapeOf(
  facts: CatalogFacts,
  schemaId: number,
  { numbers, excluded }: Required<Pick<Shape, 'numbers' | 'excluded'>>,
): Shape {
  const { origin, key, membership, fingerprint, leaves, columns, labels } = facts;
  const identity = {
    key,
    origin,
    membership,
    fingerprint,
    numbers,
    excluded: excluded.length > 0 ? excluded : undefined,
  };
  return { ...identity, schemaId, leaves: summarize(leaves), columns: summarize(columns), labels: summarize(labels) };
}

/** Whether any of the entries that `shape` covers has been altered or removed. */
export function haveChanged(kind: 'leaves' | 'columns' | 'labels', shape: Shape, facts: CatalogFacts): boolean {
  const [last, storedDigest] = shape[kind];
  const [, presentDigest] = summarize(facts[kind], last);
  return presentDigest !== storedDigest;
}

/** Whether it is still the same relation, with the same key. */
export function isSameTable(shape: Shape, facts: CatalogFacts): boolean {
  return shape.origin === facts.origin && shape.key === facts.key;
}
