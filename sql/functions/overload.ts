// One signature of a function or an operator that gives NULL for any NULL argument.
import { EvertError } from '../../base/errors.ts';
import { fail } from '../../schema/incomputable.ts';
import { BASIC_TYPES } from '../types/basic.ts';
import { typeOfPostgres } from '../types/catalog.ts';
import type { Compiled, DataType, Value, Values } from '../values.ts';

const READINGS_KEPT_MAX = 200;

/** The values of these types are their text. */
const TEXT_HELD_TYPES = {
  json: typeOfPostgres({ name: 'json' }),
  jsonb: typeOfPostgres({ name: 'jsonb' }),
  interval: typeOfPostgres({ name: 'interval' }),
  time: typeOfPostgres({ name: 'time' }),
  'text[]': typeOfPostgres({ name: '_text', kind: 'array', element: { name: 'text' } }),
};

/** A `difference` is the interval between two timestamps, which is kept in microseconds because that is faster. */
type Operands = Omit<Values, 'interval'> & Record<keyof typeof TEXT_HELD_TYPES, string> & { difference: bigint };

export const OPERAND_TYPES: Readonly<Record<keyof Operands, DataType>> = {
  ...BASIC_TYPES,
  ...TEXT_HELD_TYPES,
  difference: BASIC_TYPES.interval,
};

export interface Overload {
  readonly takes: readonly DataType[];
  readonly gives: DataType;
  readonly apply: (...args: Value[]) => Value;
  /** Refuses a bad constant before anything runs. An argument that is computed is given as undefined. */
  readonly check?: (constants: readonly (Value | undefined)[]) => void;
}

export type Overloads = Readonly<Record<string, readonly Overload[]>>;

/** A function that takes many types or any number of arguments, and so cannot list its overloads. */
export interface Generic {
  /** Says what it takes, for a refusal. */
  readonly usage: string;
  readonly accepts: (args: readonly Compiled[]) => boolean;
  readonly build: (args: readonly Compiled[]) => Compiled;
}

export type Generics = Readonly<Record<string, Generic>>;

export function overload<const Takes extends readonly (keyof Operands)[], Gives extends keyof Operands>(
  takes: Takes,
  gives: Gives,
  apply: (...args: { -readonly [At in keyof Takes]: Operands[Takes[At]] }) => Operands[Gives] | null,
  check?: Overload['check'],
): Overload {
  return {
    takes: takes.map((name) => OPERAND_TYPES[name]),
    gives: OPERAND_TYPES[gives],
    apply: apply as unknown as Overload['apply'],
    check,
  };
}

/** Reads an argument such as a time zone or a pattern, which is slow to read and nearly always the same. */
export interface ArgumentReader<Reading> {
  readonly read: (text: string) => Reading;
  /** Makes the check of an overload that has this argument at the position. */
  readonly checkAt: (position: number) => Overload['check'];
}

/** `parse` refuses a text by name. A computed text is part of a row, so it fails with only the `problem`. */
export function argumentReader<Reading>(parse: (text: string) => Reading, problem: string): ArgumentReader<Reading> {
  const readings = new Map<string, Reading>();
  return {
    read: (text) => {
      if (readings.has(text)) return readings.get(text)!;
      if (readings.size >= READINGS_KEPT_MAX) readings.clear();
      try {
        readings.set(text, parse(text));
      } catch (error) {
        if (error instanceof EvertError) fail(problem);
        throw error;
      }
      return readings.get(text)!;
    },
    checkAt: (position) => (constants) => {
      const text = constants[position];
      if (typeof text === 'string') parse(text);
    },
  };
}
