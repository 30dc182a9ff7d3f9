// Selects a query's rows or groups with requests to the engine.

import { EvertError } from '../../../base/errors.ts';
import { formatCount } from '../../../base/format.ts';
import type { GenerationSpec, StoredDocument } from '../backend.ts';
import { chooseGroups } from '../groups.ts';
import { type Group, type Grouping, type Selection, testsIn } from '../selection.ts';
import type { Body, Call } from './client.ts';
import { filtersOf } from './conditions.ts';
import { EngineGroups, withLongKeysAsText } from './groups.ts';
import { exactAt, ID, spelledAt, TOKEN_LENGTH_MAX } from './mapping.ts';
import { documentsIn } from './search.ts';
import { sortKeysOf } from './sort.ts';

/** Sends a search to the generation, and gives the answer. */
export type Send = (body: object, amend?: Call['amend']) => Promise<Body>;

/** The engine keeps a very long text only as words, so a comparison, sort or grouping would treat it as null. */
async function refuseLongTexts(
  send: Send,
  { index, fields }: GenerationSpec,
  { where }: Selection,
  used: readonly { readonly field?: number }[],
): Promise<void> {
  const compared = [...testsIn(where).filter(({ kind }) => kind !== 'match' && kind !== 'array'), ...used];
  for (const [number, { path, type }] of fields.entries()) {
    if (type !== 'text' || !compared.some(({ field }) => field === number)) continue;
    const whole = [exactAt(fields, number), spelledAt(fields, number)].map((field) => ({ exists: { field } }));
    const bool = { filter: { exists: { field: path } }, must_not: { bool: { filter: whole } } };
    if ((await send({ query: { bool }, size: 0, track_total_hits: 1 })).hits.total.value === 0) continue;
    throw new EvertError(
      'BAD_USAGE',
      `index ${index} has a ${path} of more than ${formatCount(TOKEN_LENGTH_MAX)} characters, which its engine cannot compare`,
      'Select the field, or use match on it.',
    );
  }
}

export async function selectRows(
  send: Send,
  generation: GenerationSpec,
  selection: Selection,
): Promise<StoredDocument[]> {
  const { fields, where, order, limit, offset } = selection;
  await refuseLongTexts(send, generation, selection, order);
  const keys = order.flatMap((key) => sortKeysOf(generation.fields, key));
  const sort = [...keys, { [ID]: 'asc' }];
  const query = { bool: { filter: filtersOf(generation, where) } };
  // The id is always listed, because an empty list would ask for every field.
  const _source = fields && [ID, ...fields.map((field) => generation.fields[field]!.path)];
  return documentsIn(
    generation.fields,
    await send({ query, sort, _source, from: offset, size: limit, track_total_hits: false }),
  );
}

export async function selectGroups(send: Send, generation: GenerationSpec, grouping: Grouping): Promise<Group[]> {
  await refuseLongTexts(send, generation, grouping, [...grouping.keys, ...grouping.measures]);
  const query = { bool: { filter: filtersOf(generation, grouping.where) } };
  const groups = await new EngineGroups(generation.fields, grouping).read(
    async (aggs) => (await send({ query, aggs, size: 0, track_total_hits: false }, withLongKeysAsText)).aggregations,
  );
  return chooseGroups(generation.fields, grouping, groups);
}
