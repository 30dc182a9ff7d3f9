import { describe, expect, test } from 'vitest';
import { EventEncoder } from '../../runtime/event-encoder.ts';
import { DATE, EXTRA, eventsIn, MILLIS, MONEY, record, stored, streamOf } from './reading.ts';

const ORDER = [
  { name: 'order_id', type: 'long' },
  { name: 'placedOn', type: DATE, aliases: ['datum'] },
  { name: 'amount', type: MONEY },
  { name: 'note', type: ['null', 'string'], default: null },
];
const CLEAN = 'order_id,placedOn,amount,note\n1,2026-03-14,1234.5,"a, b"\n2,2026-03-15,-7,\n';
const ORDERS = [
  { order_id: '1', placedOn: '2026-03-14', amount: '1234.50', note: 'a, b' },
  { order_id: '2', placedOn: '2026-03-15', amount: '-7.00', note: null },
];
const SEMICOLONS = 'order_id;placedOn;amount;note\n1;14.03.2026;1234,5;a, b\n2;15.03.2026;-7;\n';

describe('the header of a CSV file', () => {
  test.each([
    ['on the first line', CLEAN],
    ['below titles', `Orders; March, 12" pipes\n\nExported,2026-03-16\n,,,\n${CLEAN}`],
    ['below a title of two lines', `"Orders\r\nof March",,,\r\n${CLEAN.replaceAll('\n', '\r\n')}`],
    ['below a title that is the name of a field', `Amount\n${CLEAN}`],
    ['below twenty titles', `${'Title\n'.repeat(20)}${CLEAN}`],
    ['with carriage returns alone', `Orders\r${CLEAN.replaceAll('\n', '\r')}`],
    ['with semicolons, below a title with a comma', `Orders, March\n${SEMICOLONS}`],
    ["below Excel's line for the separator", `\ufeffsep=;\r\n${SEMICOLONS}`],
    ['with a separator that only that line names', `sep=^\n${SEMICOLONS.replaceAll(';', '^')}`],
    ['in other words', CLEAN.replace(/.*/, 'Order ID,"Placed\non",AMOUNT ,Noté')],
    ['with an alias', CLEAN.replace('placedOn', 'Datum')],
  ])('is found %s, wherever the chunks end', async (_, text) => {
    const stream = streamOf(ORDER);
    for (const size of [1, 5, 1000]) expect(await stored(stream, 'csv', text, size)).toEqual(ORDERS);
  });

  test.each([
    [`Orders\n\n${CLEAN}3,2026-03-16,"x\n",\n4`, /^file:6: field amount is not a decimal/],
    [`Orders\n${CLEAN.replace('order_id', 'ordr')}`, /^file:2: column 1 of the header names no field.*"order_id"/],
    [CLEAN.replace('amount', 'amount %'), /^file:1: column 3 of the header names no field.*unknownFields/],
    ['Orders\norder_id,note\n1,a', /^file:2: the header has no column for placedOn, amount/],
    [`${'Title\n'.repeat(21)}${CLEAN}`, /^file:1: no row at the top names a field.*at most 20 rows/],
    [`3,2026-03-16,1,\n${CLEAN}`, /^file:1: the row is above the header, and looks like an event/],
    [`,${CLEAN.replace(/\n(?=.)/g, '\n0,')}`, /^file:2: column 1 has a value, and no name/],
    [`${CLEAN}Total,,1227.5,`, /^file:4: field placedOn is empty/],
  ])('is no excuse to skip a row (%#)', async (text, message) => {
    expect(await stored(streamOf(ORDER), 'csv', text)).toMatch(message);
  });
});

/** Gives the value that one cell stores, or its error. */
async function cell(type, text, separator = ',', locale = undefined) {
  const stream = streamOf(
    [
      { name: 'n', type: 'int' },
      { name: 'v', type },
    ],
    { locale },
  );
  const result = await stored(stream, 'csv', `n${separator}v\n1${separator}"${text}"\n`);
  return typeof result === 'string' ? result : result[0].v;
}

test.each([
  ['double', '1234,5', ';', 1234.5],
  ['double', '1.234,5', ';', 1234.5],
  ['double', '1234.567', ';', 1234.567],
  ['double', '0,125', ';', 0.125],
  ['double', '1,5E-03', ';', 0.0015],
  ['double', '1.234', ',', 1.234],
  ['double', '1.234', '\t', 1.234],
  ['double', '1,234.5', ',', 1234.5],
  ['double', '\u22121\u202f234,5', ';', -1234.5],
  ['double', '-inf', ',', '-Infinity'],
  [MONEY, "1'234.50", ';', '1234.50'],
  [MONEY, '12,34,567.8', ',', '1234567.80'],
  [MONEY, '(1,234.50)', ',', '-1234.50'],
  [MONEY, '12,5-', ';', '-12.50'],
  [MONEY, '.5', ',', '0.50'],
  ['int', '1,234', ',', 1234],
  ['int', '1.234.567', ';', 1234567],
  ['int', '12,0', ';', 12],
  ['int', '1e+05', ',', 100000],
  ['int', '１２', ',', 12],
  ['long', '9,223,372,036,854,775,807', ',', '9223372036854775807'],
  [['null', 'int'], 'NULL', ',', null],
  [['null', 'string'], 'NULL', ',', 'NULL'],
  [['null', 'string'], '', ',', ''],
  [['long', 'string'], ' 1,5 ', ',', ' 1,5 '],
  [DATE, '20260314', ',', '2026-03-14'],
  [DATE, '14Mar2026', ',', '2026-03-14'],
  [DATE, 'Saturday, 14th of March 2026', ',', '2026-03-14'],
  [DATE, '2026年3月14日', ',', '2026-03-14'],
  [DATE, '03/14/2026', ',', '2026-03-14'],
  [DATE, '3/3/2026 0:00', ',', '2026-03-03'],
  [MILLIS, '1773480600000', ',', '2026-03-14T09:30:00.000Z'],
  [MILLIS, '14/Mar/2026:10:30:00 +0100', ',', '2026-03-14T09:30:00.000Z'],
  [MILLIS, 'Sat Mar 14 2026 10:30:00 GMT+0100 (Central European Standard Time)', ',', '2026-03-14T09:30:00.000Z'],
  [MILLIS, '2026-03-14T10:30+01:00[Europe/Oslo]', ',', '2026-03-14T09:30:00.000Z'],
])('%j reads the cell %j under %j', async (type, text, separator, value) => {
  expect(await cell(type, text, separator)).toEqual(value);
});

test.each([
  ['double', '1.234', ';', { decimalMark: 'comma' }, 1234],
  ['double', '1.234', ';', { decimalMark: 'point' }, 1.234],
  ['double', '1,234', ',', { decimalMark: 'comma' }, 1.234],
  ['int', '1.000', '\t', { decimalMark: 'comma' }, 1000],
  [DATE, '01/02/2026', ',', { dateOrder: 'DMY' }, '2026-02-01'],
  [DATE, '01/02/2026', ',', { dateOrder: 'MDY' }, '2026-01-02'],
  [DATE, '14-Mar-26', ',', { dateOrder: 'MDY' }, '2026-03-14'],
  [DATE, '70/03/14', ',', { dateOrder: 'YMD' }, '1970-03-14'],
  [MILLIS, '2026-03-14 10:30', ',', { timeZone: 'Europe/Oslo' }, '2026-03-14T09:30:00.000Z'],
])('%j refuses %j under %j, and names the option %j that decides it', async (type, text, separator, locale, value) => {
  expect(await cell(type, text, separator)).toMatch(new RegExp(`^file:2: field v .*locale.${Object.keys(locale)}`));
  expect(await cell(type, text, separator, locale)).toEqual(value);
});

test.each([
  ['double', '1.5', { decimalMark: 'comma' }, 'is not a number with a decimal comma'],
  ['double', '1,23,4', {}, 'is not a number'],
  ['double', '10²', {}, 'is not a number'],
  ['double', '12%', {}, 'is not a number'],
  ['int', '1.234', {}, 'is not a whole number'],
  ['int', ' ', {}, 'is empty'],
  [MONEY, '#DIV/0!', {}, 'is not a decimal number'],
  ['int', 'NULL', {}, 'is not a whole number'],
  ['long', '1.23457E+15', {}, 'has an exponent in place of its last digits'],
  [DATE, '13/02/2026', { dateOrder: 'MDY' }, 'is not a day of the calendar in the order MDY'],
  [DATE, '30 Feb 2026', {}, 'is not a day of the calendar'],
  [DATE, 'Mon 14 Mar 2026', {}, 'has a weekday that is not'],
  [DATE, '2026-03-14 09:30', {}, 'has a time of day'],
  [DATE, '46095', {}, 'is not a date'],
  [MILLIS, '1773480600', {}, 'is a number that, as milliseconds, is a time in 1970'],
  [MILLIS, '14 Mar 2026 09:30 CST', {}, 'names its time zone by an abbreviation'],
  [MILLIS, '14 Mar 2026 13:30 PM UTC', {}, 'is not a time of the calendar'],
  [MILLIS, '2026-03-29 02:30', { timeZone: 'Europe/Oslo' }, 'is a time that the clocks skip'],
  [MILLIS, '2026-10-25 02:30', { timeZone: 'Europe/Oslo' }, 'is a time that the clocks show twice'],
])('%j refuses the cell %j with %j', async (type, text, locale, problem) => {
  expect(await cell(type, text, ',', locale)).toContain(`file:2: field v ${problem}`);
});

test('"" is null where every cell is quoted', async () => {
  const text = '"order_id","placedOn","amount","note"\n"2","2026-03-15","-7",""\n';
  expect(await stored(streamOf(ORDER), 'csv', text)).toEqual([ORDERS[1]]);
});

const json = (type, value) => stored(streamOf([{ name: 'v', type }]), 'json', `{"v": ${value}}\n`);

test.each([
  ['double', '"infinity"', 'Infinity'],
  ['double', '0e-999', 0],
  ['double', '9007199254740992', 9007199254740992],
  ['float', '3.4e38', 3.4e38],
  ['float', '0.1', 0.1],
  [['float', 'double'], '16777217', 16777217],
  [MONEY, '1e-2', '0.01'],
  [DATE, '"14 Mar 2026"', '2026-03-14'],
  ['string', '"\\ud83d\\ude00 \\": x"', '😀 ": x'],
  [{ type: 'array', items: { type: 'map', values: 'string' } }, '[{"v":" :"},{"v":"}"}]', [{ v: ' :' }, { v: '}' }]],
])('%j reads the JSON %s', async (type, text, v) => {
  expect(await json(type, text)).toEqual([{ v }]);
});

test.each([
  ['int', '1e-400', 'field v is not a whole number'],
  ['int', '1.00000000000000000001', 'field v is not a whole number'],
  ['long', '1e19', 'field v is not a whole number'],
  ['float', '1e39', 'field v is too large for a float'],
  ['float', '1e-46', 'field v is too close to zero for a float'],
  ['float', '16777217', 'field v is a whole number with more digits than a float holds'],
  ['double', '1e400', 'field v is too large for a double'],
  ['double', '-1e-400', 'field v is too close to zero for a double'],
  ['double', '9007199254740993', 'field v is a whole number with more digits than a double holds'],
  [MONEY, '1e-400', 'field v has more than 2 digits after the point'],
  [MONEY, '1e10', 'field v has more than 12 digits'],
  [MILLIS, '"14 Mar 2026 09:30:00.0001Z"', 'field v has more than the 3 digits after the second'],
  ['bytes', '"hello"', 'field v is not base64'],
  ['string', '"\\ud83d"', 'field v has half of a surrogate pair'],
  [EXTRA.type, '{"\\ude00": ""}', 'field v has half of a surrogate pair'],
  ['int', '1, "\\u0076" : 2', 'the event has "v" twice'],
  [EXTRA.type, '{"a": "1", "a": "2"}', 'the event has "a" twice'],
])('%j refuses the JSON %s, which it would store as another value', async (type, text, problem) => {
  expect(await json(type, text)).toContain(`file:1: ${problem}`);
});

describe('unknown fields', () => {
  const item = record([{ name: 'sku', type: 'string' }], 'Item');
  const fields = [
    { name: 'n', type: 'int' },
    { name: 'items', type: { type: 'array', items: item }, default: [] },
    EXTRA,
  ];
  const gathering = () => streamOf(fields, { unknownFields: { into: 'extra' } });
  const JSON_LINE =
    '{"N":1,"items":[{"sku":"a","size":42}],"extra":{"own":"x"},"id":12345678901234567890,"tags":["b"],"gone":null}';
  const CSV = 'Report\nutm source,n,Plan\nmail,1,\n,2,pro\n';

  test('are rejected by default, with the key that decides it', async () => {
    expect(await stored(streamOf(fields), 'json', JSON_LINE)).toMatch(/unknown field "size".*unknownFields/);
    expect(await stored(streamOf(fields), 'csv', CSV)).toMatch(
      /^file:2: column 1 .* names no field. Valid here: n, items, extra.*unknownFields/,
    );
  });

  test('can be ignored', async () => {
    const stream = streamOf(fields, { unknownFields: 'ignore' });
    expect(await stored(stream, 'json', JSON_LINE)).toEqual([{ n: 1, items: [{ sku: 'a' }], extra: { own: 'x' } }]);
    expect(await stored(stream, 'csv', ',n,Plan\n0,1,pro')).toEqual([{ n: 1, items: [], extra: {} }]);
    expect(await stored(stream, 'json', '{"n":"x","y":1}')).toMatch(/^file:1: field n is not a whole number\.? C/);
  });

  test('can be gathered into a map, as texts', async () => {
    const extra = { own: 'x', 'items.0.size': '42', id: '12345678901234567890', tags: '["b"]' };
    expect(await stored(gathering(), 'json', JSON_LINE)).toEqual([{ n: 1, items: [{ sku: 'a' }], extra }]);
    expect((await stored(gathering(), 'csv', CSV)).map(({ extra }) => extra)).toEqual([
      { 'utm source': 'mail' },
      { Plan: 'pro' },
    ]);
  });

  test('never replace a value that the map has', async () => {
    expect(await stored(gathering(), 'json', '{"n":1,"a":"1","extra":{"a":"2"}}')).toContain('two values for "a"');
    expect(await stored(gathering(), 'csv', 'n,a,a\n1,2,3')).toContain('names an unknown field again');
  });

  test("are gathered from a program's objects, which stay as they were", () => {
    const encoder = new EventEncoder(gathering(), 1);
    encoder.add(Object.freeze({ n: 1, big: 5n, on: new Date(0), none: undefined }), () => 'event');
    expect(eventsIn(encoder)[0].extra).toEqual({ big: '5', on: '1970-01-01T00:00:00.000Z' });
    expect(() => encoder.add({ n: 1, extra: new Map([['a', 'b']]), x: 1 }, () => 'event')).toThrow('is not an object');
  });

  test.each([
    [{ unknownFields: { into: 'n' } }, 'n is not a map of strings'],
    [{ unknownFields: 'gather' }, 'no field to gather unknown fields into'],
    [{ unknownFields: { into: 'extra' }, external: true }, 'events is external'],
    [{ locale: { timeZone: 'Oslo' } }, 'there is no time zone "Oslo"'],
  ])('%j is refused in the config', (keys, problem) => {
    expect(() => streamOf(fields, keys)).toThrow(new RegExp(`evert.yaml:1:\\d+: .*${problem}`));
  });
});

describe('a schema file', () => {
  const COMMENTED = `/* Orders,
 * as the shop sends them. */
{ "type": "record", "name": "R", // "one"
  "doc": "https://example.org/* a */",
  "fields": [{ "name": "n", "type": "long", "default": 1 }] } // end`;

  test('may have comments, which are not registered', () => {
    expect(streamOf(COMMENTED).schema.text).toBe(
      '{"type":"record","name":"R","doc":"https://example.org/* a */","fields":[{"name":"n","type":"long","default":1}]}',
    );
  });

  test('with no comments is registered as it was written', () => {
    const text = `${JSON.stringify(record(ORDER), null, 2)}\r\n`;
    expect(streamOf(text).schema.text).toBe(text);
  });

  test.each([
    ['"R",', '"R"', /event\.avsc:4:3: .*comma expected/],
    ['"long"', 'long', /event\.avsc:5:37: .*not JSON/],
    ['"long"', '"lnog"', /event\.avsc:5:37: .*"lnog" is not a type/],
    ['// end', '/* end', /event\.avsc:5:\d+: .*end of comment/],
  ])('has its error placed in it, where %s has become %s', (right, wrong, message) => {
    expect(() => streamOf(COMMENTED.replace(right, wrong))).toThrow(message);
  });
});
