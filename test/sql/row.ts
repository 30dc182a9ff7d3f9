import { RecordLayout } from '../../schema/layout.ts';
import { Schema } from '../../schema/schema.ts';
import { nullable } from '../../schema/types.ts';
import { TO_AVRO } from '../../sql/values.ts';

export const COLUMNS = {
  i: ['integer', [0, 1, -1, 7, -30, 2147483647]],
  big: ['bigint', ['0', '3', '-9007199254740993', '9223372036854775807', '12345']],
  d: ['double precision', [0, 0.5, -2.5, 1e20, 0.00001234, 'NaN']],
  t: ['text', ['', 'abc', 'a%c', ' 12 ', 'añ😀b', 'a,b,c', '1.50']],
  b: ['boolean', [true, false]],
  at: ['timestamptz', ['2026-03-01T23:59:59.5Z', '1969-12-31T12:00:00Z', '2024-02-29T00:00:00.000001Z']],
  born: ['date', ['2026-03-01', '1999-12-31']],
};
const fields = Object.entries(COLUMNS).map(([name, [type]]) => ({ name, type: nullable(TO_AVRO[type][0]) }));
export const schema = Schema.of({ type: 'record', name: 'Row', fields });
export const layout = new RecordLayout(schema.type);
