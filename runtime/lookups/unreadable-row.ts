import { EvertError } from '../../base/errors.ts';
import type { RecordCursor } from '../../log/record-cursor.ts';

export function unreadableRow(record: Pick<RecordCursor, 'place'>, reason: string, fix: string): EvertError {
  return new EvertError('BAD_RECORD', `the row at ${record.place()} cannot be read: ${reason}`, fix);
}
