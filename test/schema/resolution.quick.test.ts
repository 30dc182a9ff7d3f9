import avro from 'avsc';
import { expect, test } from 'vitest';
import { ByteWriter, Span } from '../../base/bytes.ts';
import { conversion, hasSameFields, projection } from '../../schema/projection.ts';
import { Schema } from '../../schema/schema.ts';
import { jsonWriter } from '../../schema/to-json.ts';
import { findField } from '../../schema/types.ts';
import { jsonValueReader, readValue, valueReader } from '../../schema/value-reader.ts';
import { range, seeded } from '../support/basics.ts';
import { randomRecord } from '../support/random-avro.ts';

const record = (name, fields, more = {}) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
  ...more,
});
const schemaOf = (json) => new Schema(JSON.stringify(json));
const holding = (type) => schemaOf(record('R', { v: type }));
const logical = (type, logicalType) => ({ type, logicalType });
const decimal = (precision, scale) => ({ type: 'bytes', logicalType: 'decimal', precision, scale });
const debezium = (type, name) => ({ type, 'connect.name': `io.debezium.${name}` });
const enumOf = (symbols, more) => ({ type: 'enum', name: 'E', symbols, ...more });
const hex = (text) => Buffer.from(text, 'hex');
const MILLIS = logical('long', 'timestamp-millis');
const MICROS = logical('long', 'timestamp-micros');
const DATE = logical('int', 'date');
const VARIABLE = record('io.debezium.data.VariableScaleDecimal', { scale: 'int', value: 'bytes' });
const MOMENT = Date.parse('2026-03-14T01:02:03.456Z');

/** Gives the plain JSON that was read, or why the record cannot be read. */
function outcomeOf(outcome, target, out) {
  return outcome === 'read' ? jsonWriter(target.type)(target.decode(out)) : outcome.reason;
}

function resolve(writer, value, target) {
  const out = new ByteWriter(1);
  return outcomeOf(conversion(writer.type, target.type)(Span.of(writer.codec.toBuffer(value)), out), target, out);
}

test.each([
  [decimal(9, 2), hex('04d2'), decimal(9, 4), '12.3400'],
  [decimal(9, 4), hex('fe1df8'), decimal(9, 2), '-12.34'],
  [decimal(9, 0), hex('80'), { ...decimal(9, 1), type: 'fixed', name: 'F', size: 4 }, '-128.0'],
  [decimal(9, 2), hex('07cf'), 'string', '19.99'],
  ['string', '19.99', decimal(9, 3), '19.990'],
  [VARIABLE, { scale: 2, value: hex('07cf') }, decimal(9, 2), '19.99'],
  [MILLIS, BigInt(MOMENT), MICROS, '2026-03-14T01:02:03.456000Z'],
  [MICROS, -1000n, MILLIS, '1969-12-31T23:59:59.999Z'],
  [MILLIS, 2n ** 63n - 1n, MICROS, 'Infinity'],
  [DATE, 1, MILLIS, '1970-01-02T00:00:00.000Z'],
  [logical('int', 'time-millis'), 1500, logical('long', 'time-micros'), '1500000'],
  [debezium('long', 'time.MicroTimestamp'), BigInt(MOMENT) * 1000n, MILLIS, '2026-03-14T01:02:03.456Z'],
  [debezium('long', 'time.MicroTimestamp'), -9223372036832400000n, MICROS, '-Infinity'],
  [debezium('string', 'time.ZonedTimestamp'), '2026-03-14T02:02:03.4+01:00', MILLIS, '2026-03-14T01:02:03.400Z'],
  [debezium('int', 'time.Date'), 2_146_033_979, DATE, 'Infinity'],
  [debezium('string', 'time.IsoDate'), '2026-03-14Z', DATE, '2026-03-14'],
  [debezium('long', 'time.MicroTime'), 86_400_000_000n, 'string', '24:00:00'],
  ['long', 7n, ['null', 'double', 'long'], '7'],
  ['int', 7, 'float', 7],
  ['float', 0.5, 'double', 0.5],
  ['bytes', hex('c3a9'), 'string', 'é'],
  [['string', 'null'], { string: 'a' }, ['null', 'string'], 'a'],
  [['null', 'string', 'int'], { int: 7 }, 'long', '7'],
  [enumOf(['A', 'B', 'C']), 'B', enumOf(['B', 'A']), 'B'],
  [enumOf(['A', 'B', 'C']), 'C', enumOf(['A', 'OTHER'], { default: 'OTHER' }), 'OTHER'],
  [{ type: 'map', values: MILLIS }, { a: 0n }, { type: 'map', values: DATE }, { a: '1970-01-01' }],
  [record('one.Inner', { a: 'int' }), { a: 1 }, ['null', record('two.Other', { a: 'int' })], { a: 1 }],
  [
    record('Old', { a: 'int' }),
    { a: 1 },
    [record('First', { a: 'long' }), record('New', { a: 'int' }, { aliases: ['Old'] })],
    { a: 1 },
  ],
])('a value of %j is read in another type, %#', (writer, value, reader, expected) => {
  expect(resolve(holding(writer), { v: value }, holding(reader))).toEqual({ v: expected });
});

test.each([
  [decimal(9, 4), hex('04d2'), decimal(9, 2), 'has more than 2 digits after the point'],
  [decimal(9, 2), hex('04d2'), decimal(3, 2), 'has more than 3 digits'],
  [MICROS, 1n, MILLIS, 'is more precise than a timestamp-millis can hold'],
  [MILLIS, 2n ** 62n, MICROS, 'is out of the range of a timestamp-micros'],
  ['bytes', hex('ff'), 'string', 'is not text in UTF-8'],
  [enumOf(['A', 'B']), 'B', enumOf(['A']), 'has the symbol B, which the enum E lacks'],
  [['null', 'int'], null, 'int', 'does not fit: null cannot be read as int'],
  [
    [record('Cat', { a: 'int' }), record('Dog', { a: 'int' })],
    { Dog: { a: 1 } },
    ['null', record('Cat', { a: 'int' })],
    'does not fit: record Dog cannot be read as null or record Cat',
  ],
])('a value of %j that does not fit fails alone, by name, %#', (writer, value, reader, problem) => {
  expect(resolve(holding(writer), { v: value }, holding(reader))).toBe(`its field v ${problem}`);
});

test.each([
  [MILLIS, logical('long', 'time-micros'), 'in field v, timestamp-millis cannot be read as time-micros'],
  ['long', 'int', 'in field v, long cannot be read as int'],
  [record('I', { a: 'int' }), record('I', { b: 'int' }), 'in field v.b, the writer has no such field'],
])('a schema with %j is refused whole for a reader of %j', (writer, reader, problem) => {
  expect(() => conversion(holding(writer).type, holding(reader).type)).toThrow(problem);
});

test('a field is found by its alias, and a default may fit any branch of its union', () => {
  const fields = [
    { name: 'renamed', type: 'int', aliases: ['v'] },
    { name: 'none', type: ['string', 'null'], default: null },
    { name: 'some', type: ['null', 'string'], default: 'a' },
  ];
  const target = schemaOf({ type: 'record', name: 'R', fields });
  expect(resolve(holding('int'), { v: 1 }, target)).toEqual({ renamed: 1, none: null, some: 'a' });
  expect(() => schemaOf({ ...record('R', {}), fields: [{ ...fields[1], default: 1 }] })).toThrow('not usable');
});

test('fields that differ only in their Postgres types are the same fields', () => {
  expect(hasSameFields(holding({ type: 'string', 'evert.type': { name: 'numeric' } }), holding('string'))).toBe(true);
});

test('generated records are resolved to the bytes that avsc resolves them to', () => {
  const random = seeded(16);
  const evolve = (json) => {
    if (Array.isArray(json)) return json.map(evolve).reverse();
    if (json.type === 'array') return { ...json, items: evolve(json.items) };
    if (json.type === 'map') return { ...json, values: evolve(json.values) };
    if (json.type === 'enum') return { ...json, symbols: ['C', 'B', 'A'] };
    if (json.type !== 'record') return { int: 'long', long: 'double', float: 'double', string: 'bytes' }[json] ?? json;
    const kept = json.fields.filter(() => random(4)).map(({ name, type }) => ({ name, type: evolve(type) }));
    return { ...json, fields: [{ name: 'added', type: 'string', default: 'x' }, ...kept.reverse()] };
  };
  for (const _ of range(150)) {
    const { json, value } = randomRecord(random);
    const target = evolve(json);
    const [writer, reader] = [json, target].map((one) =>
      avro.Type.forSchema(structuredClone(one), { wrapUnions: true }),
    );
    const bytes = writer.toBuffer(value);
    const out = new ByteWriter(1);
    expect(projection(schemaOf(json), schemaOf(target))(Span.of(bytes), out)).toBe(true);
    expect(out.text('hex')).toBe(
      reader.toBuffer(reader.fromBuffer(bytes, reader.createResolver(writer))).toString('hex'),
    );
  }
});

test("a stream's time in a plain long is not taken for milliseconds when its writer counts microseconds", async () => {
  const writer = holding(debezium('long', 'time.MicroTimestamp'));
  const target = holding('long');
  const reader = valueReader({ find: async () => writer }, target, {
    format: 'avro',
    time: findField(target.type, 'v', ''),
  });
  const value = Buffer.concat([Buffer.of(0, 0, 0, 0, 1), writer.codec.toBuffer({ v: BigInt(MOMENT) * 1000n })]);
  const out = new ByteWriter();
  expect(outcomeOf(await readValue(reader, Span.of(value), out), target, out)).toEqual({ v: String(MOMENT) });
});

const CONNECT_DECIMAL = { type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } };

test.each([
  [CONNECT_DECIMAL, 'B88=', decimal(9, 4), { v: '19.9900' }],
  [CONNECT_DECIMAL, 19.99, 'string', { v: '19.99' }],
  [CONNECT_DECIMAL, 'B88=', decimal(9, 1), expect.stringMatching(/^its field v has more than 1 digit/)],
  [
    { type: 'int64', name: 'io.debezium.time.MicroTimestamp' },
    MOMENT * 1000,
    MILLIS,
    { v: '2026-03-14T01:02:03.456Z' },
  ],
  [
    { type: 'int32', name: 'io.debezium.time.Time' },
    1,
    DATE,
    'its field v is a time-millis, which cannot be read as a date',
  ],
  [
    undefined,
    'B88=',
    { type: 'bytes', 'connect.name': CONNECT_DECIMAL.name, 'connect.parameters': { scale: '2' } },
    { v: '19.99' },
  ],
  [undefined, 'B88=', decimal(9, 2), expect.stringMatching(/^its field v is not a decimal/)],
])("a payload in Connect's JSON is read by its schema %j, %#", (written, value, type, expected) => {
  const schema = written && { type: 'struct', fields: [{ ...written, field: 'v' }] };
  const target = holding(type);
  const out = new ByteWriter();
  const outcome = jsonValueReader(target).read(Span.of(JSON.stringify({ schema, payload: { v: value } })), out);
  expect(outcomeOf(outcome, target, out)).toEqual(expected);
});

test("a field is found by its column's name, also one with a dot", () => {
  const column = (name, column) => ({ name, type: 'int', 'evert.column': column });
  const fields = [column('u438u43cu44f', 'Имя'), { name: 'a', type: 'int' }, column('a_b', 'a.b')];
  const { type } = schemaOf({ type: 'record', name: 'R', fields });
  expect(['имя', 'A.B', 'a'].map((path) => findField(type, path, 'R').names)).toEqual([
    ['u438u43cu44f'],
    ['a_b'],
    ['a'],
  ]);
  expect(() => findField(type, 'Имяя', 'R')).toThrow(
    expect.objectContaining({ fix: expect.stringContaining('"Имя"') }),
  );
});
