// What each topic and index should hold, worked out plainly from the source's commits. It uses none of the product.
import { MEMBERS_MAX } from './scenario.ts';

const keyed = (rows, shape) => new Map([...rows].map((row) => [String(row.id), shape(row)]));

export const rowsOf = (table) => keyed(table.values(), (row) => row);
export const viewerOf = (person) => (person ? { name: person.name, company: person.company } : null);
export const employerOf = (company) => (company ? { name: company.name } : null);

export function staffOf({ people, companies }, { joins }) {
  const rows = [...people.values()].map((person) => ({
    ...person,
    employer: employerOf(companies.get(person.company)),
  }));
  return rowsOf(rows.filter(({ employer }) => employer || !joins.staff.lookup.employer.required));
}

export function teamsOf(tables, config) {
  const people = [...(config.joins.staff ? staffOf(tables, config) : tables.people).values()];
  const membersOf = ({ id }) =>
    people
      .filter(({ company }) => company === id)
      .sort((a, b) => (a.name < b.name ? 1 : -1))
      .slice(0, MEMBERS_MAX)
      .map(({ name, employer }) => (config.joins.staff ? { name, employer } : { name }));
  return keyed(tables.companies.values(), (company) => ({ ...company, members: membersOf(company) }));
}

/** A change's time is the greatest commit time so far, of the commits that the slot has. */
function lastCommitAt({ wal, slot }, timeMs) {
  const later = wal.findIndex((commit) => commit.lsn >= slot.start && commit.timeMs > timeMs);
  return (later < 0 ? wal.length : later) - 1;
}

export const tablesAt = (postgres, timeMs) => postgres.wal[lastCommitAt(postgres, timeMs)].tables;

/** The row at a time, and after each later change. Undefined is no row. */
export function versionsSince(postgres, timeMs, table, key) {
  const later = postgres.wal.slice(lastCommitAt(postgres, timeMs) + 1).flatMap(({ changes }) => changes);
  const own = later.filter(
    (one) => one.table === table && (one.old?.id === key || one.row?.id === key || !(one.old ?? one.row)),
  );
  return [tablesAt(postgres, timeMs)[table].get(key), ...own.map(({ row }) => (row?.id === key ? row : undefined))];
}

/** The stream of changes of `people`, for the commits from an LSN on. */
export function editsOf({ wal }, fromLsn) {
  return wal.flatMap(({ lsn, changes }, at) => {
    if (lsn < fromLsn) return [];
    return changes.flatMap(({ table, old, row }) => {
      if (table !== 'people') return [];
      if (!old && !row)
        return [...wal[at - 1].tables.people.values()].map((before) => ({ lsn, op: 'delete', before, after: null }));
      return { lsn, op: old ? (row ? 'update' : 'delete') : 'insert', before: old ?? null, after: row ?? null };
    });
  });
}

export function documentsOf(rows, { fields }) {
  const valueAt = (row, path) => path.split('.').reduce((value, name) => value?.[name] ?? null, row);
  return new Map([...rows].map(([id, row]) => [id, Object.keys(fields).map((path) => valueAt(row, path))]));
}
