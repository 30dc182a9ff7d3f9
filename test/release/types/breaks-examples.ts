// The comparison is only compiled, so these examples are its tests.
import type { Breaks } from './breaks.ts';

type Exactly<Found, Expected> = [Found, Expected] extends [Expected, Found] ? true : Found;
type Holds<_Claim extends true> = true;
type Given<Old, New, Expected> = Exactly<Breaks<Old, New, 'gives', 'it'>, Expected>;
type Taken<Old, New, Expected> = Exactly<Breaks<Old, New, 'takes', 'it'>, Expected>;

type Call<Options, Result> = { run(options?: Options): Promise<readonly Result[]> };

export type Additions = [
  Holds<Given<Call<{ a?: 1 }, { kind: 'x' }>, Call<{ a?: 1 | 2; b?: 1 }, { kind: 'x' | 'y'; more: 1 }>, never>>,
  Holds<Given<(a: string) => void, (a: string, b?: number) => void, never>>,
  Holds<Taken<{ open(a: { id: 1 }): void }, { open(a: { id: 1; b: 1 }, c: 1): void; close?(): void }, never>>,
];

export type Losses = [
  Holds<Given<Call<{ a?: 1 }, 1>, Call<{ b?: 1 }, 1>, 'it.run(0).a is gone'>>,
  Holds<Given<Call<1, { a?: 1; c: 1 }>, Call<1, { b?: 1; c: 1 }>, 'it.run()[][].a is gone'>>,
  Holds<Given<Call<string | number, 1>, Call<string, 1>, 'it.run(0)'>>,
  Holds<Given<{ code: 'A' | 'B' }, { code: 'A' | 'C' }, 'it.code'>>,
  Holds<Given<{ total: number }, { total?: number }, 'it.total'>>,
  Holds<Given<{ total: number }, { total: string }, 'it.total'>>,
  Holds<Given<(a: string) => void, (a: string, b: number) => void, 'it(1)'>>,
  Holds<Taken<{ drop(): void }, { drop(): void; close(): void }, 'it.close is required'>>,
  Holds<Taken<{ open(a: { id: 1; b: 1 }): void }, { open(a: { id: 1 }): void }, 'it.open(0).b is gone'>>,
];
