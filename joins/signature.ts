// Running joins have stored these digests in their cuts. Any change to what is digested, even a property's name or
// place, would stop them all with JOIN_CHANGED. test/release/ pins the digests.

import { digest } from '../base/digest.ts';
import type { JoinConfig } from '../config/config.ts';
import type { StagePlan } from '../runtime/plan.ts';
import { inputIdentity, startTimeOf } from '../runtime/plan.ts';
import type { KeySource } from '../schema/keys/key-text.ts';
import type { Schema } from '../schema/schema.ts';
import type { Column } from '../sql/columns.ts';
import type { Expression, SelectItem } from '../sql/tree.ts';
import type { RoutedLookup } from './route.ts';
import type { Scope } from './scope.ts';

interface SignedLookup extends RoutedLookup {
  readonly row: Schema;
}

export interface Signed {
  readonly join: JoinConfig;
  readonly lookups: readonly SignedLookup[];
  readonly key: readonly KeySource[] | undefined;
  readonly scope: Scope;
  /** These two have their fields spelled as the schemas spell them. */
  readonly where: Expression | undefined;
  readonly items: readonly SelectItem[];
  readonly columns: readonly Column[];
}

function identify({ lookup, on }: SignedLookup): string {
  return JSON.stringify([lookup.name, lookup.table.topic, on, lookup.required, lookup.lookaheadMs, lookup.by]);
}

function traitOfColumn({ name, expression }: Pick<Column, 'expression'> & { readonly name?: string }): unknown {
  return [name, expression];
}

/** What a star stands for changes with the schemas, so the star is the trait, and its fields are only covered. */
function traitsOfItem(item: SelectItem, { scope, columns }: Signed): unknown[] {
  if (!('star' in item)) return [traitOfColumn(item)];
  if (item.of !== undefined) return [item];
  return [{ star: true, of: '' }, ...columns.filter(({ name }) => scope.lookupNamed(name)).map(traitOfColumn)];
}

function traitsOfLookup(step: SignedLookup, scope: Scope, expandsStars: boolean): unknown[] {
  const { lookup, row, repartition } = step;
  const takesAll = scope.isOpenEnded(lookup);
  const fields = [
    ...(takesAll ? ['*'] : []),
    ...(takesAll && !expandsStars ? [] : row.type.fields.map(({ name }) => name)),
  ];
  return [identify(step), ...(repartition ? [repartition.topic] : []), ...fields.map((field) => [lookup.name, field])];
}

export function signature(signed: Signed): Pick<StagePlan, 'fingerprint' | 'traits' | 'covers'> {
  const { join, lookups, key, scope, where, items, columns } = signed;
  const required = lookups.filter(({ lookup }) => lookup.required);
  const fingerprint = digest({
    stream: inputIdentity(join.input),
    required: required.map(identify).sort(),
    where,
    start: startTimeOf(join),
    output: [join.topic, key?.map(({ field }) => field.names)],
  });
  const traits = [
    ...items.flatMap((item) => traitsOfItem(item, signed)),
    ...lookups.flatMap((step) => traitsOfLookup(step, scope, false)),
  ];
  const covers = [
    ...traits,
    ...columns.map(traitOfColumn),
    ...lookups.flatMap((step) => traitsOfLookup(step, scope, true)),
  ];
  const shortDigest = (trait: unknown): string => digest(trait, 8);
  return { fingerprint, traits: traits.map(shortDigest), covers: covers.map(shortDigest) };
}
