export const UNKNOWN_FIELDS_FIX = "To ignore or gather such fields, set the stream's unknownFields.";

/** A value that does not fit its field. It names the field, and never holds the value. */
export class Mismatch extends Error {
  readonly path: string[] = [];
  /** A reader in the mode `gather` adds here the mismatches that it finds after this one. */
  readonly later: Mismatch[] = [];

  constructor(
    problem: string,
    readonly fix = 'Correct the value, or change the schema.',
  ) {
    super(problem);
  }
}

/** A field that the schema lacks. */
export class UnknownField extends Mismatch {}

export function refuse(problem: string, fix?: string): never {
  throw new Mismatch(problem, fix);
}

/** Takes the result of a parser that returns what is wrong as a text. */
export function unlessProblem<T>(parsed: T | string): T {
  return typeof parsed === 'string' ? refuse(parsed) : parsed;
}
