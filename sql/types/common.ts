// The type in which Postgres compares or combines values of different types.
import type { DataType, SqlType } from '../values.ts';
import { BASIC_TYPES } from './basic.ts';
import { typeOfPostgres } from './catalog.ts';

/** Within each list, a type is cast implicitly to any later one. */
const WIDENINGS: readonly (readonly string[])[] = [
  ['smallint', 'integer', 'bigint', 'numeric', 'real', 'double precision'],
  ['smallint', 'integer', 'bigint', 'oid'],
  ['date', 'timestamp', 'timestamptz'],
  ['time', 'timetz'],
  ['cidr', 'inet'],
  ['bit', 'varbit'],
  ['time', 'interval'],
];
const STRINGS = ['text', 'varchar', 'char', 'name', 'citext', '"char"'];

const isUsersOwn = ({ postgres }: DataType): boolean => postgres?.kind !== undefined && postgres.kind !== 'extension';

/** Whether Postgres casts the type to text without being asked. */
export function isString(type: DataType): boolean {
  return type.sql === 'unknown' || (STRINGS.includes(type.name) && !isUsersOwn(type));
}

export function widensTo(from: SqlType, to: SqlType): boolean {
  return from === to || from === 'unknown' || isBefore(from, to);
}

function isBefore(from: string, to: string): boolean {
  return WIDENINGS.some((chain) => chain.includes(from) && chain.indexOf(from) < chain.indexOf(to));
}

/**
 * Gives undefined where Postgres has no such type. `use` is 'comparing' for an operator or a lookup, and 'choosing' for
 * CASE, COALESCE, GREATEST and LEAST, whose rules differ a little.
 */
export function commonType(
  a: DataType,
  b: DataType,
  use: 'comparing' | 'choosing' = 'comparing',
): DataType | undefined {
  if (a.sql === 'unknown') return b;
  if (b.sql === 'unknown') return a;
  if (a.name === b.name && isUsersOwn(a) === isUsersOwn(b)) {
    // The difference of two timestamps is enough to compare an interval with. A newer schema of an enum has more labels.
    const size = (type: DataType): number =>
      type.sql === 'interval' ? 1 : ((type.element ?? type).postgres?.labels?.length ?? 0);
    // A cast to citext does not know the database's rules of case, and a column does.
    return size(b) > size(a) || b.postgres?.foldsOnlyAscii ? b : a;
  }
  if (a.element && b.element && use === 'choosing') {
    const element = commonType(a.element, b.element, use);
    return [a, b].find((array) => array.element!.name === element?.name);
  }
  if (isUsersOwn(a) || isUsersOwn(b)) return undefined;
  if (isString(a) && isString(b)) {
    const isPadded = [a, b].every(({ name }) => name === 'char' || name === 'varchar');
    if (!isPadded) return BASIC_TYPES.text;
    return use === 'comparing' ? typeOfPostgres({ name: 'bpchar' }) : a;
  }
  if (!isBefore(a.name, b.name) && !isBefore(b.name, a.name)) return undefined;
  const wider = isBefore(a.name, b.name) ? b : a;
  return wider.name === 'real' && use === 'comparing' ? BASIC_TYPES['double precision'] : wider;
}
