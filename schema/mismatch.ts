import { distance } from 'fastest-levenshtein';
import { suggest } from '../base/nearest.ts';

const LISTED_MAX = 12;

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

/** An unknown field is more often a new one than a misspelled one, so a name is suggested only if it is close. */
export function suggestField(given: string, names: readonly string[]): string {
  const typed = given.slice(0, 200).toLowerCase();
  const isClose = (name: string): boolean => distance(typed, name.toLowerCase()) <= name.length / 2;
  if (names.some(isClose)) return suggest(given, names);
  return `The schema has ${names.slice(0, LISTED_MAX).join(', ') || 'no fields'}${names.length > LISTED_MAX ? ' and more' : ''}.`;
}

export function refuse(problem: string, fix?: string): never {
  throw new Mismatch(problem, fix);
}

/** Takes the result of a parser that returns what is wrong as a text. */
export function unlessProblem<T>(parsed: T | string): T {
  return typeof parsed === 'string' ? refuse(parsed) : parsed;
}
