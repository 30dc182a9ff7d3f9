// A column of each type with its edge values, and the Avro type that capture gives it.
import { nullable } from '../../schema/types.ts';
import { parseArray } from '../../sql/types/arrays.ts';

const text = (name, more = {}) => ({ type: 'string', postgres: { name, ...more } });
const extension = (name) => text(name, { kind: 'extension' });
const rangeOf = (name, element, kind = 'range') => text(name, { kind, element: { name: element } });
const instant = (type, logicalType) => ({ type, logicalType });

function arrayOf(items, element) {
  const postgres = { name: `_${element}`, kind: 'array', element: { name: element } };
  const branches = [
    { type: 'null' },
    { type: 'array', items: nullable(items), postgres },
    { type: 'string', postgres },
  ];
  return { type: 'union', branches };
}

const WORDS = ['', 'AB12', 'AB12 ', 'ab12', 'AB12\t', 'Ann@X.org', 'ann@x.org', 'a\x01', '\uffee', '😀'];
const FLOATS = ['0', '-0', '0.1', '1.5', '-2', '1e6', '123456', '16777216', '1e-5', 'NaN', 'inf', '-Infinity'];
const TIMES = ['infinity', '-infinity', 'epoch', '2026-03-01', '2026-03-01 00:00:00.25+02', '0044-03-15 12:00 BC'];
const SPELLED_TIMES = ['March 1, 2026', '1 mar 2026 09:30', '01-Mar-2026', '2026-03-29 02:30 Europe/Oslo'];
const CLOCKS = ['0:00', '24:00:00', '9:30 pm', '12:00:00.5', '12:00+02', '10:00+00', '10:00-03:30'];

/** Each entry has the type in SQL, the type in Avro, and texts for Postgres's input function. */
export const TYPED_COLUMNS = {
  small: ['smallint', { type: 'int', postgres: { name: 'int2' } }, ['0', ' -2 ', '32767', '-32768']],
  whole: ['integer', { type: 'int' }, ['0', '+5', '-2', '16777217', '2147483647']],
  big: ['bigint', { type: 'long' }, ['0', '5', '9007199254740993', '-9223372036854775808']],
  object: ['oid', text('oid'), ['0', '5', '10', '4294967295', '-2']],
  single: ['real', { type: 'float' }, FLOATS],
  wide: ['float8', { type: 'double' }, [...FLOATS, '1e300', '9007199254740992']],
  price: ['numeric', text('numeric'), [...FLOATS, '1.50', '9.50', '100.00', '-0.001', '9007199254740993']],
  cash: ['money', text('money'), ['0', '9.5', '$1,234,567.891', '-100', '(5)']],
  plain: ['text', text('text'), WORDS],
  varying: ['varchar', text('varchar'), WORDS],
  sku: ['bpchar', text('bpchar'), WORDS],
  label: ['name', text('name'), [...WORDS, 'é'.repeat(40)]],
  letter: ['"char"', text('char'), ['', 'a', 'Zed', 'é']],
  email: ['citext', extension('citext'), WORDS],
  level: ['level', text('level', { kind: 'enum', labels: ['low', 'medium', 'high'] }), ['low', 'medium', 'high']],
  id: ['uuid', { type: 'string', logicalType: 'uuid' }, ['0'.repeat(32), `{${'Ab'.repeat(16)}}`, 'ab'.repeat(16)]],
  flag: ['boolean', { type: 'boolean' }, ['t', 'off', 'YES', 'fal']],
  blob: ['bytea', { type: 'bytes' }, ['', '\\x00', '\\x00FF', 'a\\\\b\\001', 'é']],
  born: ['date', instant('int', 'date'), [...TIMES, '0001-01-01 BC', '5874897-12-31', '4714-11-24 BC']],
  wall: ['timestamp', instant('long', 'local-timestamp-micros'), [...TIMES, '294246-01-01 10:00']],
  valid_to: ['timestamptz', instant('long', 'timestamp-micros'), [...TIMES, ...SPELLED_TIMES]],
  clock: ['time', text('time'), CLOCKS],
  zoned: ['timetz', text('timetz'), CLOCKS],
  span: [
    'interval',
    text('interval'),
    [
      '0',
      '1 day',
      '24 hours',
      '1 mon',
      '30 days',
      '1.5 years',
      '-1.25 mons',
      '1 day -02:03:04.5',
      'P1Y2M3DT4M',
      '2 w ago',
    ],
  ],
  attrs: [
    'jsonb',
    text('jsonb'),
    [
      ...['null', '[]', '{}', '""', '"a\\n\\u00e9"', '1.50', '1.5', '1e2', '9007199254740993', 'true', 'false', '[[]]'],
      ...['[null]', '[2]', '[1,1]', '{"b":1,"aa":[],"b":2}', '{"aa":1}', '{"b":1}', '{"b":1.0}', '{"c":0,"ab":null}'],
    ],
  ],
  host: [
    'inet',
    text('inet'),
    ['10.0.0.1', '9.0.0.1/8', '10.0.0.1/8', '10.0.0.0/8', '10.0.0.0/9', '::', '::FFFF:1.2.3.4', '2001:db8:0:0::1/64'],
  ],
  network: ['cidr', text('cidr'), ['10.0.0.0/8', '10.0.0.1', '0.0.0.0/0', '2001:db8::/32']],
  mac: ['macaddr', text('macaddr'), ['08-00-2B-01-02-03', '0800.2b01.0203', 'ff:00:00:00:00:00']],
  mac8: ['macaddr8', text('macaddr8'), ['08-00-2B-01-02-03', 'ff:00:00:00:00:00:00:01']],
  bits: ['varbit', text('varbit'), ['', '0', '00', '1', '10', 'x1F', '011111111']],
  lsn: ['pg_lsn', text('pg_lsn'), ['0/0', '0/0a', '9/FF', '10/0']],
  path: ['ltree', extension('ltree'), ['', 'a', 'a.b', 'a0', 'ab.a', 'B']],
  counts: [
    'int[]',
    arrayOf({ type: 'int' }, 'int4'),
    ['{}', '{ 9 }', '{10}', '{9,NULL}', '{1,2,3,4}', '{{1,2},{3,4}}', '[0:3]={1,2,3,4}', '{{1},{2},{3},{4}}'],
  ],
  tags: ['text[]', arrayOf(text('text'), 'text'), ['{""}', '{a b ,"NULL",null}', '{"a\\"b","{",c}']],
  prices: ['numeric[]', arrayOf(text('numeric'), 'numeric'), ['{1.5,2}', '{1.50,2}', '{NaN}']],
  seats: [
    'int4range',
    rangeOf('int4range', 'int4'),
    ['empty', '(1,2)', '[1,9]', '(0,10)', '[1,)', '(,5]', '[,]', '[10,11)'],
  ],
  band: [
    'numrange',
    rangeOf('numrange', 'numeric'),
    ['[1,1]', '[1,1)', '[1.0,2)', '["1",2.00)', '(1,2]', '[1,2]', '(1,NaN)'],
  ],
  stay: ['daterange', rangeOf('daterange', 'date'), ['[2026-03-01,infinity]', '(2026-02-28,)', '(-infinity,epoch]']],
  during: [
    'tstzrange',
    rangeOf('tstzrange', 'timestamptz'),
    ['[2026-03-01 01:00+01,)', '["2026-03-01",infinity)', ' EMPTY '],
  ],
  bands: [
    'nummultirange',
    rangeOf('nummultirange', 'numeric', 'multirange'),
    ['{}', '{empty}', '{[2,3), [1,2)}', '{[1,3)}', '{(2,3),[1,2)}', '{[1,2)}', '{[1,9],[2,3],(,0)}'],
  ],
  spot: ['point', text('point'), ['(1,2)']],
};

/** Writes a value as capture does, given its text. */
export function writeValue({ avro, type }, text, out) {
  const value = type.parse(text);
  if (avro.type === 'float') {
    const at = out.reserve(4);
    out.buffer.writeFloatLE(value, at);
  } else if (!type.element) type.write(value, out);
  else if (/^\[|^\{\{/.test(value)) out.varint(2).varint(value.length).utf8(value);
  else {
    const { items } = parseArray(value, type.element);
    out.varint(1).varint(items.length);
    for (const item of items) item === null ? out.varint(0) : type.element.write(item, out.varint(1));
    if (items.length > 0) out.varint(0);
  }
}
