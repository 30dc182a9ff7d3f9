import avro from 'avsc';
import { expect, test } from 'vitest';
import { ByteWriter, Span } from '../../base/bytes.ts';
import { jsonReader, parseJsonExactly } from '../../schema/from-json.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { projection } from '../../schema/projection.ts';
import { Schema } from '../../schema/schema.ts';
import { jsonWriter } from '../../schema/to-json.ts';
import { range, seeded } from '../support/basics.ts';
import { randomRecord } from '../support/random-avro.ts';

const schemaOf = (type) => new Schema(JSON.stringify({ type: 'record', name: 'R', fields: [{ name: 'v', type }] }));
const MILLIS = { type: 'long', logicalType: 'timestamp-millis' };
const DECIMAL = { type: 'bytes', logicalType: 'decimal', precision: 6, scale: 2 };

function roundTrip(type, json) {
  const schema = schemaOf(type);
  const out = new ByteWriter(2);
  schema.encode(jsonReader(schema.type)(parseJsonExactly(`{"v": ${json}}`)), out);
  return { hex: out.text('hex'), json: jsonWriter(schema.type)(schema.decode(out)).v };
}

// The bytes are zigzag varints, worked out from the Avro specification.
test.each([
  ['-4503599627370497', '8180808080808010'],
  ['9223372036854775807', 'feffffffffffffffff01'],
  ['-9223372036854775808', 'ffffffffffffffffff01'],
])('the long %s comes back the same, as a number or as a string', (text, hex) => {
  expect(roundTrip('long', text)).toEqual({ hex, json: text });
  expect(roundTrip('long', `"${text}"`)).toEqual({ hex, json: text });
  expect(roundTrip(['null', 'long'], text)).toEqual({ hex: `02${hex}`, json: text });
});

test.each([
  [MILLIS, '"2026-01-31T09:30:00+01:00"', '2026-01-31T08:30:00.000Z'],
  [MILLIS, '"2026/1/31 8:30:00,5 utc"', '2026-01-31T08:30:00.500Z'],
  [MILLIS, '-1', '1969-12-31T23:59:59.999Z'],
  [{ type: 'long', logicalType: 'timestamp-micros' }, '"1600-01-01T00:00:00.000001Z"', '1600-01-01T00:00:00.000001Z'],
  [DECIMAL, '-1.5', '-1.50'],
  ['double', '"NaN"', 'NaN'],
  [{ type: 'enum', name: 'E', symbols: ['FEED'] }, '"feed"', 'FEED'],
  [['null', 'long', 'string'], '"12"', '12'],
])('%j reads %s', (type, json, expected) => {
  expect(roundTrip(type, json).json).toEqual(expected);
});

test.each([
  ['long', '9223372036854775808', 'does not fit in 64 bits'],
  ['long', '1.5', 'is not a whole number'],
  ['int', '2147483648', 'does not fit in 32 bits'],
  [MILLIS, '"2026-01-31T09:30:00"', 'has no time zone'],
  [MILLIS, '"01/02/2026"', 'with the year first'],
  [MILLIS, '"2026-02-30T00:00:00Z"', 'not a time of the calendar'],
  [DECIMAL, '"1.234"', 'more than 2 digits after the point'],
])('%j refuses %s', (type, json, problem) => {
  expect(() => roundTrip(type, json)).toThrow(problem);
});

test('spliced fields are the bytes that plain avsc gives, and cut-off records are refused', () => {
  const random = seeded(5);
  for (const _ of range(400)) {
    const { json, value } = randomRecord(random);
    const chosen = json.fields.filter(() => random(2)).toSorted(() => random(3) - 1);
    const target = { ...json, fields: [...chosen, ...(random(4) ? [] : [{ name: 'added', type: 'int', default: 7 }])] };
    const plain = (schema) => avro.Type.forSchema(structuredClone(schema), { wrapUnions: true }).toBuffer(value);
    const writer = new Schema(JSON.stringify(json));
    const bytes = plain(json);
    const out = new ByteWriter(1);
    expect(projection(writer, new Schema(JSON.stringify(target)))(Span.of(bytes), out)).toBe(true);
    expect(out.text('hex')).toBe(plain(target).toString('hex'));
    expect(new RecordLayout(writer.type).locate(new Span().point(bytes, 0, random(bytes.length)))).toBe(false);
  }
});

test.each([
  ['{"type": "record", "name": "R", "fields": [{"name": "v", "type": "lnog"}]}', 'Did you mean "long"'],
  ['{"type": "record", "name": "R", "fields": [{"name": "v", "type": ["null", "R"]}]}', 'recursive'],
  ['{\n"type": "record",\n}', 'line 3'],
  ['"string"', 'not a record'],
])('a schema like %s is refused', (text, problem) => {
  expect(() => new Schema(text)).toThrow(problem);
});
