// The value that a field is filtered by. Documents and queries both come here, so that equal things compare equal.
import type { FieldType } from '../config/file-format.ts';
import { parseDate, parseTimestamp } from '../schema/instants.ts';

export type Scalar = string | number | boolean;
export type FilterValue = string | number | bigint;

const NANOS = { digits: 9, local: false };

function asNumber(text: string): FilterValue | undefined {
  if (/^[+-]?\d{1,19}$/.test(text) && BigInt(text) === BigInt.asIntN(64, BigInt(text))) return BigInt(text);
  return text === '' || Number.isNaN(Number(text)) ? undefined : Number(text);
}

/** Microseconds. A date, and a time with no zone, are taken as UTC. */
function asTime(text: string): FilterValue | undefined {
  if (/^-?infinity$/i.test(text)) return text.startsWith('-') ? -Infinity : Infinity;
  const zoned =
    typeof parseDate(text) === 'number' || !/(Z|UTC|GMT|[+-]\d\d:?(\d\d)?)$/i.test(text) ? `${text}Z` : text;
  const nanos = parseTimestamp(zoned, NANOS);
  if (typeof nanos === 'string') return undefined;
  const micros = nanos / 1000n;
  return micros === BigInt.asIntN(64, micros) ? micros : Number(micros);
}

/** Undefined when the value is not of the type. */
export function filterValue(type: FieldType, value: Scalar): FilterValue | undefined {
  const text = String(value);
  if (type === 'number') return asNumber(text.trim());
  if (type === 'time') return asTime(text.trim());
  if (type === 'boolean') return /^(true|false)$/i.test(text) ? Number(/^t/i.test(text)) : undefined;
  return withoutNul(text);
}

/** The SQLite driver ends a string at its first NUL. */
export function withoutNul(text: string): string {
  return text.includes('\0') ? text.replaceAll('\0', '\ufffd') : text;
}
