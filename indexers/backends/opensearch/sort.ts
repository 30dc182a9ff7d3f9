import type { IndexField } from '../backend.ts';
import { holdsArrays } from '../field-values.ts';
import { fieldAt, type Order } from '../selection.ts';
import { labelsOf } from '../typed-values.ts';
import { exactAt } from './mapping.ts';

/** Gives the place of a document's first label in the order of the sort. The labels are parameters, and never code. */
const LABEL_PLACE = `
  int best = -1;
  for (def label : doc[params.field]) {
    int place = params.labels.indexOf(label);
    if (place < 0) { place = params.labels.size(); }
    if (best < 0 || (place > best) == params.isDescending) { best = place; }
  }
  return best < 0 ? params.missing : best;`;

function sortKeyOf(fields: readonly IndexField[], { field, isDescending, hasNullsFirst }: Order): object {
  const order = isDescending ? 'desc' : 'asc';
  const labels = labelsOf(fieldAt(fields, field));
  if (!labels) return { [exactAt(fields, field)]: { order, missing: hasNullsFirst ? '_first' : '_last' } };
  const missing = hasNullsFirst === isDescending ? labels.length + 1 : -1;
  const params = { field: exactAt(fields, field), labels, isDescending, missing };
  return { _script: { type: 'number', order, script: { source: LABEL_PLACE, params } } };
}

export function sortKeysOf(fields: readonly IndexField[], order: Order): object[] {
  const field = fieldAt(fields, order.field);
  if (!field.isWhole || holdsArrays(field)) return [sortKeyOf(fields, order)];
  // The engine sorts a null as the least or the greatest long. In the other direction it differs from that value.
  return [sortKeyOf(fields, order), sortKeyOf(fields, { ...order, isDescending: !order.isDescending })];
}
