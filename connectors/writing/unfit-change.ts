// Writes what it can of a change whose old or new row cannot be encoded, so that the failure stays with that row.
import { ByteWriter, Span } from '../../base/bytes.ts';
import { orUnfit, UnfitRowError } from '../catalog/row-encoder.ts';
import type { Cells } from '../protocol/cells.ts';
import type { Transaction } from '../protocol/transaction.ts';
import type { RowChange } from './change-event.ts';
import type { StreamProgress } from './draft-cut.ts';
import type { RowFormat } from './row-format.ts';
import type { TableWriter } from './table-writer.ts';

export interface UnfitChange {
  readonly transaction: Transaction;
  readonly operation: RowChange['operation'];
  readonly before: Cells | undefined;
  readonly after: Cells | undefined;
}

export function writeUnfitChange(
  writer: TableWriter,
  { encoder, ids }: RowFormat,
  draft: Pick<StreamProgress, 'requestReread'>,
  { transaction, operation, before, after }: UnfitChange,
): void {
  const { id, timeMs, lsnText, idText } = transaction;
  const headers = writer.headers(operation, lsnText, idText);
  const keyOf = (cells: Cells): Span | UnfitRowError => orUnfit(() => encoder.writeKey(cells, new ByteWriter()));
  const textOf = (key: Span | UnfitRowError): Span => (key instanceof UnfitRowError ? Span.of(key.key) : key);
  const oldKey = before && keyOf(before);
  const key = after && keyOf(after);
  if (oldKey && !(key && textOf(key).equals(textOf(oldKey)))) {
    if (oldKey instanceof UnfitRowError) writer.leftOut.remove(textOf(oldKey));
    else writer.write(timeMs, oldKey, null, headers);
    writer.listener?.onChange(textOf(oldKey), id, 'whole', 0);
  }
  if (!after || !key) return;
  const value = key instanceof UnfitRowError ? key : orUnfit(() => encoder.encode(after, ids.schemaId));
  const isPartial = !(value instanceof UnfitRowError) && encoder.lacksValues(after);
  if (value instanceof UnfitRowError) writer.leaveOut(timeMs, value, headers);
  else if (isPartial) draft.requestReread(writer.topic, [textOf(key).text()]);
  else writer.write(timeMs, textOf(key), value, headers);
  writer.listener?.onChange(textOf(key), id, isPartial ? 'moved' : 'whole', 0);
}
