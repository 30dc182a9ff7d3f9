// The types that the property test covers. Each has edge values, among which some are equal and spelled differently,
// and a way to make more. Every value is a text for Postgres's input function.
import { range } from '../support/basics.ts';

export const DEFINITIONS = `CREATE EXTENSION citext; CREATE EXTENSION ltree; CREATE EXTENSION hstore;
  CREATE TYPE level AS ENUM ('low', 'medium', 'high', 'Very high', '10', '9');
  CREATE TYPE pair AS (x int, y text);
  CREATE DOMAIN price AS numeric(8, 2);
  CREATE DOMAIN email AS citext`;

export const pick = (random, items) => items[random(items.length)];
const some = (random, most, make) => range(random(most + 1)).map(make);
const digits = (random, count, base = 10) =>
  range(count)
    .map(() => random(base).toString(base))
    .join('');

const whole = (random) => String(random(24) - 8);
const fraction = (random) => `${whole(random)}.${digits(random, 1 + random(3))}`;
const scientific = (random) => `${fraction(random)}e${random(40) - 20}`;
const word = (random) => some(random, 4, () => pick(random, [...'aAbB1 _é😀\t'])).join('');
const day = (random) => `${pick(random, ['0099', 1969, 2026, 12026])}-${1 + random(12)}-${1 + random(28)}`;
const clock = (random) => `${random(24)}:${random(6)}0:0${random(10)}.${digits(random, 1 + random(6))}`;
const zone = (random) => pick(random, ['+00', '+02', '-08', '+05:45']);
const moment = (random) => `${day(random)} ${clock(random)}`;
const span = (random) =>
  `${whole(random)} months ${whole(random)} days ${random(72)} hours ${fraction(random)} seconds`;
const address = (random) => `${pick(random, [9, 10, 200])}.${random(2)}.0.${random(256)}/${random(33)}`;
const arrayOf = (make) => (random) => `{${some(random, 3, () => `"${make(random)}"`)}}`;

function json(random, depth = 0) {
  const inner = () => json(random, depth + 1);
  const key = () => JSON.stringify(word(random));
  const scalars = [key, () => fraction(random), () => pick(random, ['true', 'false', 'null'])];
  const nested = [() => `[${some(random, 2, inner)}]`, () => `{${some(random, 2, () => `${key()}: ${inner()}`)}}`];
  return pick(random, depth < 2 ? [...scalars, ...nested, ...nested] : scalars)();
}

const WHOLES = ['0', '-0', '7', '007', ' +7 ', '9', '10', '-2'];
const FRACTIONS = [...WHOLES, '0.1', '1.5', '1.50', '9.499', '9.5', '100.00', '-0.001'];
const NON_FINITE = ['NaN', 'Infinity', '-inf'];
const LONG_DIGITS = ['16777216', '16777217', '9007199254740992', '9007199254740993', '0.10000000000000000001', '1e30'];
const WORDS = ['', ' ', 'AB12', 'AB12 ', 'ab12', 'AB12\t', 'a\x01', 'a', 'É', 'é', '\uffee', '😀', `'"\\`, 'null'];
const EMAILS = [...WORDS, 'Ann@Example.org', 'ann@example.ORG', '_', 'Z'];
const DAYS = ['infinity', '-infinity', 'epoch', '1969-12-31', '2026-03-01', '2026-3-1', '0044-03-15 BC', '10000-01-01'];
const MOMENTS = [...DAYS, '2026-03-01T00:00:00.000001', '2026-03-01 02:00+02', '1969-12-31 23:59:59.9995'];
const FAR_MOMENTS = ['4714-11-24 00:00 BC', '294246-12-31 23:59:59.999'];
const CLOCKS = ['0:00', '24:00:00', '9:30 pm', '21:30', '12:00:00.5', '12:00:00.000001', '12:00+02', '10:00+00'];
const NETWORKS = ['10.0.0.0/8', '10.0.0.0/9', '10.0.0.1', '10.0.0.1/32', '0.0.0.0/0', '::', '2001:DB8:0::/32'];
const LEVELS = ['low', 'medium', 'high', 'Very high', '10', '9'];
const SPANS = ['0', '1 day', '24 hours', 'P1D', '1 mon', '30 days', '1 year', '360 days', '-1 day 1 second', '21:30'];
const DOCUMENTS = [
  ...['null', '[]', '{}', '""', '"a\\n\\u00e9"', '1.50', '1.5', '1e2', '100', '9007199254740993', 'true', 'false'],
  ...['[[]]', '[null]', '[10]', '[9]', '[1,1]', '{"b":1,"aa":[],"b":2}', '{"aa":1}', '{"b":1}', '{ "b": 1.0 }'],
];

/**
 * `sql` is the column's type, and `base` the same without its size. `field` is the type of its field in an index, which
 * is `keyword` by default. `called` is the type's name in Evert's messages, where that is not its key here.
 */
export const TYPES = {
  smallint: { sql: 'smallint', field: 'number', edges: [...WHOLES, '32767', '-32768'], make: whole },
  integer: {
    sql: 'integer',
    field: 'number',
    edges: [...WHOLES, '16777217', '2147483647', '-2147483648'],
    make: whole,
  },
  bigint: {
    sql: 'bigint',
    field: 'number',
    edges: [...WHOLES, '9007199254740992', '9007199254740993', '9223372036854775807', '-9223372036854775808'],
    make: whole,
  },
  oid: { sql: 'oid', edges: [...WHOLES, '4294967294', '2147483648'], make: whole },
  real: {
    sql: 'real',
    field: 'decimal',
    edges: [...FRACTIONS, ...NON_FINITE, ...LONG_DIGITS, '1e-45'],
    make: scientific,
  },
  double: {
    sql: 'double precision',
    field: 'decimal',
    edges: [...FRACTIONS, ...NON_FINITE, ...LONG_DIGITS, '5e-324', '1.7976931348623157e308'],
    make: scientific,
  },
  finite_real: { sql: 'real', field: 'number', edges: [...FRACTIONS, ...LONG_DIGITS], make: scientific },
  finite_double: {
    sql: 'double precision',
    field: 'number',
    edges: [...FRACTIONS, ...LONG_DIGITS, '1e-20', '5e-324'],
    make: scientific,
  },
  numeric: { sql: 'numeric', field: 'decimal', edges: [...FRACTIONS, ...NON_FINITE, ...LONG_DIGITS], make: scientific },
  huge_numeric: { sql: 'numeric', called: 'numeric', edges: ['1e400', '10e399', '-1e400', '1e-400', '0'], make: whole },
  sized_numeric: {
    sql: 'numeric(5, 2)',
    base: 'numeric',
    called: 'numeric',
    field: 'decimal',
    edges: [...FRACTIONS, 'NaN', '999.99'],
    make: fraction,
  },
  rounded_numeric: {
    sql: 'numeric(4, -1)',
    base: 'numeric',
    field: 'decimal',
    edges: [...FRACTIONS, '99990'],
    make: whole,
  },
  price: { sql: 'price', base: 'numeric', field: 'number', edges: [...FRACTIONS, '999999.99'], make: fraction },
  money: { sql: 'money', edges: ['0', '9.5', '$9.50', '100', '$1,234,567.891', '-5', '(5)', '-100'], make: fraction },
  text: { sql: 'text', edges: EMAILS, make: word },
  collated: { sql: 'text COLLATE "und-x-icu"', base: 'text', called: 'und-x-icu', edges: WORDS, make: word },
  varchar: { sql: 'varchar(20)', base: 'text', edges: EMAILS, make: word },
  name: { sql: 'name', edges: [...WORDS, 'é'.repeat(40), 'é'.repeat(31)], make: word },
  char: { sql: 'char(8)', base: 'bpchar', edges: [...WORDS, 'AB12        '], make: word },
  short_char: { sql: 'char(5)', base: 'bpchar', edges: WORDS, make: word },
  bpchar: { sql: 'bpchar', called: 'char', edges: WORDS, make: word },
  byte: { sql: '"char"', edges: ['', 'a', 'Z', 'Zed', ' ', '\\', 'é'], make: (random) => digits(random, 1, 36) },
  citext: { sql: 'citext', edges: EMAILS, make: word },
  email: { sql: 'email', base: 'citext', called: 'citext', edges: EMAILS, make: word },
  level: { sql: 'level', edges: LEVELS, make: (random) => pick(random, LEVELS) },
  uuid: {
    sql: 'uuid',
    edges: ['0'.repeat(32), `{${'Ab'.repeat(16)}}`, 'abababab-abab-abab-abab-abababababab', `${'abab-'.repeat(7)}abab`],
    make: (random) => digits(random, 32, 16),
  },
  bytea: {
    sql: 'bytea',
    edges: ['\\x', '\\x00', '\\x0000', '\\x00FF', '\\x00ff', '\\x01', '\\x7f', '\\xf8', '\\xff'],
    make: (random) => `\\x${digits(random, 2 * random(5), 16)}`,
  },
  macaddr: {
    sql: 'macaddr',
    edges: ['08-00-2B-01-02-03', '0800.2b01.0203', 'ff:00:00:00:00:00'],
    make: (random) => digits(random, 12, 16),
  },
  macaddr8: {
    sql: 'macaddr8',
    edges: ['08-00-2B-01-02-03', '08:00:2b:ff:fe:01:02:03', 'ff:00:00:00:00:00:00:01'],
    make: (random) => digits(random, 16, 16),
  },
  bit: {
    sql: 'bit(4)',
    base: 'varbit',
    edges: ['0000', '1111', 'xF', 'b0001'],
    make: (random) => digits(random, 4, 2),
  },
  varbit: {
    sql: 'varbit',
    edges: ['', '0', '00', '1', '10', '1111', 'xF', '011111111'],
    make: (random) => digits(random, random(10), 2),
  },
  pg_lsn: {
    sql: 'pg_lsn',
    edges: ['0/0', '0/0a', '0/A', '9/FF', '10/0', 'FFFFFFFF/FFFFFFFF'],
    make: (random) => `${digits(random, 2, 16)}/${digits(random, 1 + random(8), 16)}`,
  },
  boolean: {
    sql: 'boolean',
    field: 'boolean',
    edges: ['true', 'false', 't', 'off', 'YES', '0'],
    make: (random) => pick(random, ['y', 'n']),
  },
  date: {
    sql: 'date',
    field: 'time',
    edges: [...DAYS, '4714-11-24 BC', '200000-01-01', '2026-03-01 10:00'],
    make: day,
  },
  timestamp: { sql: 'timestamp', field: 'time', edges: [...MOMENTS, ...FAR_MOMENTS], make: moment },
  timestamptz: {
    sql: 'timestamptz',
    field: 'time',
    edges: [...MOMENTS, ...FAR_MOMENTS],
    make: (random) => moment(random) + zone(random),
  },
  seconds: { sql: 'timestamptz(0)', base: 'timestamptz', field: 'time', edges: MOMENTS, make: moment },
  time: { sql: 'time', edges: CLOCKS, make: clock },
  timetz: { sql: 'timetz', edges: [...CLOCKS, '10:00-03:30'], make: (random) => clock(random) + zone(random) },
  interval: { sql: 'interval', edges: [...SPANS, '178000000 years', '-0.000001 seconds'], make: span },
  jsonb: { sql: 'jsonb', edges: DOCUMENTS, make: (random) => json(random) },
  inet: { sql: 'inet', edges: [...NETWORKS, '10.0.0.1/8', '9.0.0.1', '::FFFF:1.2.3.4'], make: address },
  cidr: { sql: 'cidr', edges: NETWORKS, make: (random) => `${random(256)}.0.0.0/${8 + random(25)}` },
  ltree: {
    sql: 'ltree',
    edges: ['', 'a', 'a.b', 'a0', 'a_', 'ab.a', 'B'],
    make: (random) => some(random, 3, () => digits(random, 1 + random(2), 12)).join('.'),
  },
  integers: {
    sql: 'integer[]',
    called: 'integer[]',
    element: 'integer',
    edges: ['{}', '{ 9 }', '{9}', '{10}', '{9,NULL}', '{1,2,3,4}', '{{1,2},{3,4}}', '[0:3]={1,2,3,4}'],
    make: arrayOf(whole),
  },
  texts: {
    sql: 'text[]',
    called: 'text[]',
    element: 'text',
    edges: ['{}', '{""}', '{a}', '{"a"}', '{a b,"NULL",null}', '{"a\\"b","{",AB12}', '{{a},{é}}'],
    make: arrayOf(word),
  },
  numerics: {
    sql: 'numeric[]',
    called: 'numeric[]',
    element: 'numeric',
    edges: ['{}', '{1.5,7}', '{1.50,7}', '{NaN}', '{10}', '{9}', '{{9.50},{0}}'],
    make: arrayOf(fraction),
  },
  levels: {
    sql: 'level[]',
    called: 'level[]',
    element: 'level',
    edges: ['{}', '{low}', '{high}', '{high,NULL}', '{"Very high",9}'],
    make: arrayOf((random) => pick(random, LEVELS)),
  },
  json: { sql: 'json', edges: DOCUMENTS, make: (random) => json(random) },
  xml: { sql: 'xml', edges: ['<a/>', '<a></a>', ''], make: (random) => `<a>${whole(random)}</a>` },
  point: { sql: 'point', edges: ['(1,2)', '1.0,2', '(NaN,0)'], make: (random) => `(${whole(random)},0)` },
  daterange: {
    sql: 'daterange',
    edges: ['empty', '(,)', '[2026-03-01,2026-03-01]', '[2026-03-01,2026-03-02)', '[epoch,infinity)', '[epoch,)'],
    make: (random) => `(${day(random)},)`,
  },
  int4multirange: {
    sql: 'int4multirange',
    edges: ['{}', '{[1,3),[3,9]}', '{[1,10)}', '{[9,10),[11,)}', '{[10,11)}'],
    make: (random) => `{[${whole(random)},20)}`,
  },
  numrange: {
    sql: 'numrange',
    edges: ['empty', '(,)', '[1.5,9)', '[1.50,9)', '[1.5,10]', '(1.5,9)'],
    make: (random) => `[${fraction(random)},)`,
  },
  pair: { sql: 'pair', edges: ['(,)', '(9,a)', '(10,"")'], make: (random) => `(${whole(random)},a)` },
  tsvector: { sql: 'tsvector', edges: ['', 'a b', 'b a', 'a:1'], make: (random) => digits(random, 3, 36) },
  hstore: { sql: 'hstore', edges: ['', 'a=>1,b=>NULL', 'b=>NULL,a=>1'], make: (random) => `a=>${whole(random)}` },
};

/** Within each family, every type is compared with every other. */
const FAMILIES = [
  ['bigint', 'real', 'double', 'numeric', 'sized_numeric'],
  ['smallint', 'numeric'],
  ['integer', 'bigint'],
  ['integer', 'real'],
  ['integer', 'oid'],
  ['price', 'sized_numeric', 'rounded_numeric'],
  ['text', 'varchar', 'char', 'citext'],
  ['char', 'short_char', 'bpchar'],
  ['text', 'name'],
  ['citext', 'email'],
  ['date', 'timestamp', 'timestamptz'],
  ['timestamptz', 'seconds'],
  ['time', 'timetz'],
  ['inet', 'cidr'],
  ['bit', 'varbit'],
];

export const PAIRS = FAMILIES.flatMap((family) =>
  family.flatMap((type) => family.filter((other) => other !== type).map((other) => ({ type, other }))),
);

export const ROW_COUNT = 40;
const MADE_COUNT = 6;

export function shuffled(random, items) {
  const drawn = items.map((item) => ({ item, place: random(2 ** 30) }));
  return drawn.sort((a, b) => a.place - b.place).map(({ item }) => item);
}

/** Gives each type's values, and two columns that each hold every one of them and a null. */
export function generate(random) {
  const generated = Object.entries(TYPES).map(([type, { edges, make }]) => {
    const values = [...edges, ...range(MADE_COUNT).map(() => make(random))];
    const all = [null, ...values];
    const column = () => shuffled(random, [...all, ...range(ROW_COUNT - all.length).map(() => pick(random, all))]);
    return [type, { values, a: column(), b: column() }];
  });
  return Object.fromEntries(generated);
}
