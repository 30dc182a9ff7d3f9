/** A value that has no result, as in a division by zero. The message never holds the value. */
export class Incomputable extends Error {}

export function fail(problem: string): never {
  throw new Incomputable(problem);
}
