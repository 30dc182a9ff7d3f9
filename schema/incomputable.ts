/** An expression has no result for a record, as in a division by zero. The message never holds the record's values. */
export class Incomputable extends Error {}

export function fail(problem: string): never {
  throw new Incomputable(problem);
}
