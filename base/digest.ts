import { createHash } from 'node:crypto';

/** A short, stable name for a JSON value. Many are stored, and they depend on the order of its keys. */
export function digest(value: unknown, length = 16): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, length);
}
