import { duration } from '../config/values.ts';

const DURATION = duration('1ms', '3660d');

/** Reads a duration as the config writes it, for a step that takes one as an option. */
export function durationMs(text: string): number {
  const { data } = DURATION.safeParse(text);
  if (data === undefined) throw new RangeError(`"${text}" is not a duration from 1ms to 3660d, such as 30s or 1d`);
  return data;
}
