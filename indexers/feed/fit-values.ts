// Checks that a value fits its field. The reasons go into logs, so they never hold the value.
import { Decimal } from '../../schema/decimal.ts';
import { fail } from '../../schema/incomputable.ts';
import { formatTimestamp } from '../../schema/instants.ts';
import type { Jsonb } from '../../sql/types/jsonb.ts';
import { parseFloating, parseNumeric } from '../../sql/types/numbers.ts';
import type { IndexField, Scalar } from '../backends/backend.ts';
import { filterValue, MICROS_MAX } from '../backends/field-values.ts';
import { hasKey, keyOf } from '../backends/typed-values.ts';

const USE_DECIMAL = 'which a number field cannot hold: make it a decimal';

function fitNumber(field: IndexField, value: Scalar): Scalar {
  if (typeof value === 'number') return value;
  const text = String(value);
  const exact = parseNumeric(text) ?? fail('is not a number');
  if (exact.nonFinite !== undefined) fail(`is NaN or infinite, ${USE_DECIMAL}`);
  const double = parseFloating(text) ?? fail(`is too large or too small, ${USE_DECIMAL}`);
  // A numeric is rounded, and `check` warns of that.
  const isBeyondUnits = !field.postgres && Math.abs(double) > Number.MAX_SAFE_INTEGER;
  if (isBeyondUnits && exact.compare(parseNumeric(String(double))!) !== 0)
    fail(`has more than 15 digits, ${USE_DECIMAL}`);
  return value;
}

function fitTime(field: IndexField, value: Scalar): Scalar {
  const text = String(value);
  // Evert itself has printed such a text, and its year has four digits.
  if (!field.isInner && /^\d{4}-/.test(text)) return value;
  const micros = (filterValue(field, text) as bigint | undefined) ?? fail('is not a time with the year first');
  if (micros !== MICROS_MAX && micros !== -MICROS_MAX)
    return field.isInner ? formatTimestamp(micros, { digits: 6, local: false }) : value;
  return /^-?infinity$/i.test(text) ? value : fail('is more than 292,000 years from 1970');
}

/** Gives the value as the index holds it, or throws an Incomputable. */
export function fitValue(field: IndexField, value: Scalar): Scalar {
  switch (field.type) {
    case 'number':
      return fitNumber(field, value);
    case 'decimal':
      return String(parseNumeric(String(value)) ?? fail('is not a number'));
    case 'time':
      return fitTime(field, value);
    case 'boolean':
      return (filterValue(field, value) as boolean | undefined) ?? fail('is not true or false');
    default:
      return hasKey(field) && keyOf(field, String(value)) === undefined
        ? fail(`is not a valid ${field.postgres!.name}`)
        : value;
  }
}

/** A plain whole number is a time in milliseconds since 1970. */
export function timeOfMs(ms: Scalar): Scalar {
  return /^-?\d{1,19}$/.test(String(ms)) ? formatTimestamp(BigInt(ms), { digits: 3, local: false }) : String(ms);
}

/** A keyword or a text takes any JSON scalar, as `->>` prints it. Every other field takes only its own JSON type. */
export function fitJson(field: IndexField, value: Exclude<Jsonb, null | Jsonb[]>): Scalar {
  const { type } = field;
  if (value instanceof Map) return fail('is a JSON object: name a key within it');
  if (type === 'keyword' || type === 'text') return String(value);
  if (value instanceof Decimal && type !== 'boolean') {
    const fitted = fitValue(field, type === 'time' ? timeOfMs(String(value)) : String(value));
    return type === 'number' ? Number(fitted) : fitted;
  }
  if (typeof value === 'boolean' ? type === 'boolean' : type === 'time') return fitValue(field, value as Scalar);
  return fail(`is a JSON ${value instanceof Decimal ? 'number' : typeof value}, and the field is a ${type}`);
}
