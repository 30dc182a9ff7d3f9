import { createHash } from 'node:crypto';

/**
 * A short hash of a JSON value. Digests are stored, and they change with the names and the order of the value's keys.
 */
export function digest(value: unknown, length = 16): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, length);
}
