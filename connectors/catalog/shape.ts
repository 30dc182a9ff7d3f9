// Notices the changes to a table that Postgres sends no rows for, by comparing its catalog with how it was.
import { digest } from '../../base/digest.ts';
import { avroName, formatType, type RecordType } from '../../schema/types.ts';
import type { UnknownScope } from '../capture-cut.ts';
import type { Database } from '../protocol/database.ts';
import { partitionTree, type SourceTable } from './source-table.ts';

/** An entry's `revision` is the transaction that last wrote it. */
export interface CatalogFacts {
  /** Changes whenever any of the others does. */
  readonly fingerprint: string;
  readonly origin: number;
  readonly key: string | null;
  /** Null while the table is not published. */
  readonly membership: string | null;
  /** The table itself, or its partitions. */
  readonly leaves: readonly (readonly [oid: number, file: number, ...more: unknown[]])[];
  readonly columns: readonly (readonly [number: number, name: string, revision: string, hasOldValue: boolean])[];
  /** The labels of enums, and with the OID 0 the fields of composite types. */
  readonly labels: readonly (readonly [oid: number, label: string])[];
}

/** Digests of the facts, and the newest of each kind, so that additions can be told from changes. */
export interface Shape extends Pick<CatalogFacts, 'fingerprint' | 'origin' | 'key' | 'membership'> {
  readonly schemaId: number;
  readonly leaves: readonly [last: number, digest: string];
  readonly columns: readonly [last: number, digest: string];
  readonly labels: readonly [last: number, digest: string];
}

const FACTS = `
  SELECT md5(facts::text) AS fingerprint, CASE WHEN $3 THEN facts END AS facts
  FROM unnest($1::text[]) WITH ORDINALITY AS given (name, position), LATERAL (
    WITH RECURSIVE ${partitionTree('to_regclass(name)')},
    columns AS (SELECT *, xmin::text AS revision FROM pg_attribute WHERE attrelid = to_regclass(name) AND attnum > 0),
    types (oid) AS (
      SELECT atttypid FROM columns WHERE atttypid >= 16384
      UNION SELECT unnest(ARRAY[typbasetype, typelem] || array(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid))
      FROM types JOIN pg_type USING (oid))
    SELECT jsonb_build_object(
      'origin', to_regclass(name)::oid::int8,
      'key', (SELECT indkey::text FROM pg_index WHERE indrelid = to_regclass(name) AND indisprimary),
      'membership', (SELECT concat(r.oid, '.', p.xmin) FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
        WHERE pubname = $2 AND prrelid = to_regclass(name)),
      'leaves', array(SELECT jsonb_build_array(oid::int8, relfilenode::int8, relreplident,
          array(SELECT xmin::text FROM pg_inherits WHERE inhrelid = c.oid AND c.oid <> to_regclass(name)))
        FROM tree JOIN pg_class c USING (oid) WHERE relkind <> 'p' ORDER BY oid),
      'columns', array(SELECT jsonb_build_array(attnum, attname, revision, atthasmissing) FROM columns ORDER BY attnum),
      'labels', array(
        SELECT jsonb_build_array(e.oid::int8, enumlabel) FROM types JOIN pg_enum e ON enumtypid = types.oid
        UNION ALL SELECT jsonb_build_array(0, concat(attrelid, '.', attnum))
        FROM types JOIN pg_type USING (oid) JOIN pg_attribute ON attrelid = typrelid AND NOT attisdropped ORDER BY 1)
    ) AS facts) found
  ORDER BY position`;

function query(database: Database, publication: string, tables: readonly { from: string }[], isWhole: boolean) {
  const values = [tables.map(({ from }) => from), publication, isWhole];
  return database.query<{ fingerprint: string; facts: CatalogFacts }>('look at the tables', FACTS, values);
}

/** It takes no lock on the tables. */
export async function readFacts(
  database: Database,
  publication: string,
  tables: readonly { from: string }[],
): Promise<CatalogFacts[]> {
  return (await query(database, publication, tables, true)).map(({ fingerprint, facts }) => ({
    ...facts,
    fingerprint,
  }));
}

export async function readFingerprints(
  database: Database,
  publication: string,
  tables: readonly { from: string }[],
): Promise<string[]> {
  return (await query(database, publication, tables, false)).map(({ fingerprint }) => fingerprint);
}

type Numbered = readonly (readonly [number, ...unknown[]])[];

function summary(entries: Numbered, last = entries.at(-1)?.[0] ?? 0): [last: number, digest: string] {
  return [
    last,
    digest(
      entries.filter(([number]) => number <= last),
      8,
    ),
  ];
}

export function shapeOf({ leaves, columns, labels, ...identity }: CatalogFacts, schemaId: number): Shape {
  return { ...identity, schemaId, leaves: summary(leaves), columns: summary(columns), labels: summary(labels) };
}

export function isSameTable(a: Pick<CatalogFacts, 'origin' | 'key'>, b: Pick<CatalogFacts, 'origin' | 'key'>): boolean {
  return a.origin === b.origin && a.key === b.key;
}

export interface Drift {
  readonly reason: string;
  readonly doubt: UnknownScope;
}

/** Undefined when the rows in the topic are still right. `record` is the schema that the old shape had. */
export async function judge(
  database: Database,
  { shape, record }: { readonly shape: Shape; readonly record: RecordType },
  facts: CatalogFacts,
  source: SourceTable,
): Promise<Drift | undefined> {
  const hasChanged = (kind: 'leaves' | 'columns' | 'labels'): boolean =>
    summary(facts[kind], shape[kind][0])[1] !== shape[kind][1];
  const allRows = (reason: string): Drift => ({ reason, doubt: 'rows' });
  if (shape.membership !== facts.membership) return allRows('has been out of the publication');
  if (hasChanged('labels')) return allRows('has a column whose type was altered');
  // A new file alone comes from TRUNCATE, which is streamed, or from VACUUM FULL, which changes no row.
  if (hasChanged('leaves') && hasChanged('columns')) return allRows('has been rewritten');
  if (source.isPartitioned && (hasChanged('leaves') || (await hasRowsAttached(database, shape, facts, source))))
    return allRows('has had a partition attached, detached or truncated');

  const { fields } = source.encoder.schema.type;
  const altered = fields.filter(({ name, type }) => {
    const old = record.fields.find((field) => field.name === name);
    const [number = 0, , , hasOldValue] = facts.columns.find((column) => avroName(column[1]) === name) ?? [];
    if (number > shape.columns[0]) return old !== undefined || hasOldValue || hasChanged('leaves');
    return !old || formatType(old.type) !== formatType(type);
  });
  const doubt = altered.map(({ name }) => name);
  if (doubt.length > 0) return { reason: `has new values in ${doubt.join(', ')}`, doubt };
  // Its values leave the topic as the old records are compacted away.
  const lost = record.fields.find(({ name }) => !fields.some((field) => field.name === name));
  return lost && { reason: `has lost the column ${lost.name}`, doubt: [] };
}

/** A partition that was made empty needs no snapshot, and most are. */
async function hasRowsAttached(
  database: Database,
  shape: Shape,
  facts: CatalogFacts,
  { sqlName }: SourceTable,
): Promise<boolean> {
  const added = facts.leaves.flatMap(([oid]) => (oid > shape.leaves[0] ? oid : []));
  const sql = 'SELECT FROM unnest($1::oid[]) AS leaf WHERE pg_relation_size(leaf) > 0';
  return added.length > 0 && (await database.query(`look at the partitions of ${sqlName}`, sql, [added])).length > 0;
}
