// Compares a released type with today's, and gives the path of each member that would break a user's program.
// Assignability alone would not do: it passes a renamed optional field, and refuses a new word in a union.

/** Whether Evert takes such values from the user, or gives them. A function's parameters travel the other way. */
type Side = 'takes' | 'gives';
type Other<S extends Side> = S extends 'takes' ? 'gives' : 'takes';

type Primitive = string | number | boolean | bigint | symbol | null | undefined;
type AnyFunction = (...args: never[]) => unknown;
type Nothing = ReturnType<() => void>;
type Primitives<T> = T extends Primitive ? T : T extends Nothing ? undefined : never;
type Objects<T> = Exclude<T, Primitive | Nothing>;
type Widened<T> = T extends string ? string : T extends number ? number : T extends boolean ? boolean : T;
type Words<T> = T extends string ? (string extends T ? never : T) : never;

type IsSame<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
type Unless<Part, Whole, Path> = [Part] extends [Whole] ? never : Path;

/** `Depth` ends the walk in a type that holds itself. */
export type Breaks<Old, New, S extends Side, Path extends string, Depth extends 0[] = []> =
  IsSame<Old, New> extends true
    ? never
    : Depth['length'] extends 12
      ? never
      : unknown extends Old | New
        ? S extends 'takes'
          ? Unless<Old, New, Path>
          : Unless<New, Old, Path>
        : PrimitiveBreaks<Old, New, S, Path> | ObjectBreaks<Objects<Old>, Objects<New>, S, Path, [...Depth, 0]>;

/** What Evert gives may gain words, but it may not lose one, or turn into another type or into undefined. */
type PrimitiveBreaks<Old, New, S extends Side, Path extends string> = S extends 'takes'
  ? Unless<Primitives<Old>, New, Path>
  :
      | Unless<Words<Old>, New, Path>
      | Unless<Primitives<New>, Widened<Old>, Path>
      | ([Objects<Old>] extends [never] ? Unless<Objects<New>, never, Path> : never);

/** Each object in the old union needs one in the new union that breaks nothing. */
type ObjectBreaks<Old, New, S extends Side, Path extends string, Depth extends 0[]> = Old extends unknown
  ? [New] extends [never]
    ? Path
    : true extends Serves<Old, New, S, Depth>
      ? never
      : PairBreaks<Old, New, S, Path, Depth>
  : never;

type Serves<Old, New, S extends Side, Depth extends 0[]> = New extends unknown
  ? IsSame<PairBreaks<Old, New, S, '', Depth>, never>
  : never;

type PairBreaks<Old, New, S extends Side, Path extends string, Depth extends 0[]> = New extends unknown
  ? IsSame<Old, New> extends true
    ? never
    : Old extends AnyFunction
      ? New extends AnyFunction
        ? FunctionBreaks<Old, New, S, Path, Depth>
        : Path
      : [Wrapper<Old>] extends [never]
        ? FieldBreaks<Old, New, S, Path, Depth>
        :
            | (S extends 'takes' ? Unless<Wrapper<Old>, New, Path> : Unless<New, Wrapper<Old>, Path>)
            | Breaks<Content<Old>, Content<New>, S, `${Path}[]`, Depth>
  : never;

/** A promise or a list with its content left out, so that the two can be compared apart. */
type Wrapper<T> =
  T extends Promise<unknown>
    ? Promise<Anything>
    : T extends Anything[]
      ? Anything[]
      : T extends readonly unknown[]
        ? readonly Anything[]
        : T extends AsyncIterable<unknown>
          ? AsyncIterable<Anything>
          : T extends Iterable<unknown>
            ? Iterable<Anything>
            : never;
// biome-ignore lint/suspicious/noExplicitAny: it must fit in both directions
type Anything = any;
type Content<T> = T extends Promise<infer Item> | AsyncIterable<infer Item> | Iterable<infer Item> ? Item : never;

type Argument<Args extends unknown[], At extends string> = At extends keyof Args
  ? Args[At]
  : number extends Args['length']
    ? Args[number]
    : undefined;

type FunctionBreaks<
  Old extends AnyFunction,
  New extends AnyFunction,
  S extends Side,
  Path extends string,
  Depth extends 0[],
> =
  | Breaks<ReturnType<Old>, ReturnType<New>, S, `${Path}()`, Depth>
  | {
      // A user's function ignores an argument that it has never been given.
      [At in '0' | '1' | '2' | '3']: [S, Argument<Parameters<Old>, At>] extends ['takes', undefined]
        ? never
        : Breaks<Argument<Parameters<Old>, At>, Argument<Parameters<New>, At>, Other<S>, `${Path}(${At})`, Depth>;
    }['0' | '1' | '2' | '3'];

type RequiredKeys<T> = { [Key in keyof T]-?: object extends Pick<T, Key> ? never : Key }[keyof T];

type FieldBreaks<Old, New, S extends Side, Path extends string, Depth extends 0[], Key = keyof Old> =
  | (Key extends keyof Old & string
      ? Key extends keyof New
        ? Breaks<Old[Key], New[Key], S, `${Path}.${Key}`, Depth>
        : `${Path}.${Key} is gone`
      : never)
  | (S extends 'takes' ? `${Path}.${Exclude<RequiredKeys<New>, RequiredKeys<Old>> & string} is required` : never);

/** The compiler refuses any break, and names it. */
export type NoBreaks<_Found extends never> = true;
