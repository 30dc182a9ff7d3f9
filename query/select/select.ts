// Runs a SQL query: parses it, plans it for a generation, and turns the back end's answer into rows.
import { hasCode } from '../../base/errors.ts';
import { formatCount } from '../../base/format.ts';
import type {
  FilterValue,
  GenerationSpec,
  IndexField,
  Scalar,
  StoredDocument,
} from '../../indexers/backends/backend.ts';
import { filterValues, MICROS_MAX } from '../../indexers/backends/field-values.ts';
import { sizeGuard, sizeOf } from '../../indexers/backends/result-size.ts';
import { all, type Group, ID_FIELD, type Key, type SqlBackend } from '../../indexers/backends/selection.ts';
import { Incomputable } from '../../schema/incomputable.ts';
import { formatTimestamp } from '../../schema/instants.ts';
import { truncatorInZone } from '../../sql/date-trunc.ts';
import { parseQuery, type QueryStatement } from '../../sql/parse-query.ts';
import { shownName } from '../field-names.ts';
import { LIMIT_MAX, misuse, plain } from '../search.ts';
import type { Parameter } from './constants.ts';
import { type Column, type Plan, planQuery } from './plan.ts';

export interface QueryOptions {
  /** The values of `$1`, `$2` and so on. */
  readonly params?: readonly Parameter[];
  /** Waits until the index has what Postgres had committed at this LSN. */
  readonly after?: string;
  /** While traffic is split, queries with the same caller go to the same generation. */
  readonly caller?: string;
}

type Cell = Scalar | null | readonly Scalar[];
export type Row = Readonly<Record<string, Cell>>;

export interface QueryResult {
  readonly rows: readonly Row[];
}

export interface Table extends QueryResult {
  readonly columns: readonly string[];
}

/** The code in sql/ reports bad SQL as a fault of the config. In a query, the fault is the caller's. */
function asMisuse<Result>(work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    if (error instanceof Incomputable) throw misuse(error.message, 'Correct the value.');
    if (!hasCode(error, 'BAD_SCHEMA')) throw error;
    throw misuse(error.message, error.fix.replace('docs/joins.md', 'docs/queries.md'));
  }
}

function toScalar({ type }: IndexField, value: FilterValue): Scalar {
  if (type !== 'time') return plain(value);
  const micros = value as bigint;
  if (micros === MICROS_MAX || micros === -MICROS_MAX) return micros > 0n ? 'Infinity' : '-Infinity';
  if (micros % 1000n === 0n) return formatTimestamp(micros / 1000n, { digits: 3, local: false });
  return formatTimestamp(micros, { digits: 6, local: false });
}

function cellReader({ term, type }: Column): (document: StoredDocument) => Cell {
  const { field, bucket } = term as Key;
  if (field === ID_FIELD) return ({ id }) => id;
  const truncate = bucket && truncatorInZone(bucket.unit, bucket.timeZone);
  return ({ values }) => {
    const held = filterValues(type, values[field]!);
    if (type.isMany || Array.isArray(values[field])) return held.map((item) => toScalar(type, item));
    const [value] = held;
    if (value === undefined) return null;
    const cell = truncate ? truncate(value as bigint) : value;
    return cell === null ? null : toScalar(type, cell);
  };
}

/** A field within JSON can be sorted by, grouped by and aggregated only if none of the rows has an array there. */
async function refuseArrays(
  backend: SqlBackend,
  generation: GenerationSpec,
  plan: Plan,
  signal: AbortSignal,
): Promise<void> {
  const selection = 'selection' in plan ? plan.selection : plan.grouping;
  const used = 'selection' in plan ? plan.selection.order : [...plan.grouping.keys, ...plan.grouping.measures];
  for (const [field, described] of generation.fields.entries()) {
    if (!described.mayBeMany || !used.some((term) => term.field === field)) continue;
    const where = all(selection.where, { kind: 'array', field });
    const probe = { where, fields: [], order: [], limit: 1, offset: 0, session: selection.session };
    if (!(await backend.selectRows(generation, probe, signal))?.length) continue;
    const name = shownName(described);
    throw misuse(
      `${name} has an array in some of the rows, so it cannot be sorted by, grouped by or aggregated`,
      `Test it with 'VALUE' = ANY(${name}), or count by it with a search's facet.`,
    );
  }
}

async function cellsOf(
  backend: SqlBackend,
  generation: GenerationSpec,
  plan: Plan,
  signal: AbortSignal,
): Promise<Cell[][] | undefined> {
  const guard = sizeGuard();
  const namesSize = sizeOf(plan.columns.map(({ name }) => name));
  if ('selection' in plan) {
    const readers = plan.columns.map(cellReader);
    const documents = await backend.selectRows(generation, plan.selection, signal);
    return documents?.map((document) =>
      guard(
        readers.map((read) => read(document)),
        namesSize,
      ),
    );
  }
  const cellsIn = (group: Group): Cell[] =>
    plan.columns.map(({ type }, at) => {
      const value = group[plan.places[at]!] ?? null;
      return value === null ? null : toScalar(type, value);
    });
  return (await backend.selectGroups(generation, plan.grouping, signal))?.map((group) =>
    guard(cellsIn(group), namesSize),
  );
}

/** SQL with its parameters, which can be run on any generation of its index, and at any time. */
export class Select {
  readonly statement: QueryStatement;

  constructor(
    readonly sql: string,
    readonly params: readonly Parameter[] = [],
  ) {
    if (typeof sql !== 'string' || sql.trim() === '') throw misuse('there is no SQL', 'Write a SELECT.');
    if (!Array.isArray(params)) throw misuse('params is not a list', 'Give the values of $1, $2 and so on, in order.');
    this.statement = asMisuse(() => parseQuery(sql));
    const { parameters } = this.statement;
    if (parameters !== params.length)
      throw misuse(
        `the SQL has ${parameters} parameter${parameters === 1 ? '' : 's'}, and is given ${params.length}`,
        'Give one value for each of $1, $2 and so on. In a shell, keep the $ within single quotes, or escape it.',
      );
  }

  get index(): string {
    return this.statement.from.name;
  }

  /** Gives undefined while the generation is not ready. */
  async run(
    backend: SqlBackend,
    generation: GenerationSpec,
    signal: AbortSignal,
    caller?: string,
  ): Promise<Table | undefined> {
    const plan = asMisuse(() => planQuery(generation, this.statement, this.params, caller));
    await refuseArrays(backend, generation, plan, signal);
    const cells = await cellsOf(backend, generation, plan, signal);
    if (!cells) return undefined;
    if (cells.length > LIMIT_MAX)
      throw misuse(`the result has more than ${formatCount(LIMIT_MAX)} rows`, 'Add a LIMIT, or narrow it with WHERE.');
    const columns = plan.columns.map(({ name }) => name);
    return { columns, rows: cells.map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at]!]))) };
  }
}
