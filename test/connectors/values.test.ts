import avsc from 'avsc';
import { describe, expect, test } from 'vitest';
import { range, seeded } from '../support/basics.ts';
import { newCapture, RELEASES } from '../support/capture.ts';
import { readAll } from '../support/logs.ts';

const ODD_SETTINGS = [
  "DateStyle = 'SQL, DMY'",
  "TimeZone = 'Asia/Kathmandu'",
  'extra_float_digits = -3',
  "bytea_output = 'escape'",
  "IntervalStyle = 'sql_standard'",
  "client_encoding = 'LATIN1'",
  'standard_conforming_strings = off',
  'quote_all_identifiers = on',
];

/** Captures the first rows by snapshot and the others by stream, under the least convenient settings. */
async function captureBoth(project, insertLater) {
  for (const setting of ODD_SETTINGS)
    await project.sql(`ALTER DATABASE ${project.database.client.database} SET ${setting}`);
  const env = { TZ: 'America/St_Johns', LC_ALL: 'tr_TR.UTF-8' };
  const run = async () =>
    expect(await project.spawn(['run', '--until-caught-up'], { env }).ended).toMatchObject({ code: 0 });
  await run();
  await insertLater();
  await run();
}

const TYPES = `CREATE TYPE mood AS ENUM ('sad', 'so, "so"'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
  CREATE DOMAIN numbers AS positive[]; CREATE TYPE pair AS (a int, b text)`;

const EXAMPLES = {
  small: ['smallint', "'-32768'", -32768],
  long: ['bigint', "'9223372036854775807'", '9223372036854775807'],
  negative: ['bigint', "'-4503599627370497'", '-4503599627370497'],
  exact: ['numeric', "'12345678901234567890.1234567890'", '12345678901234567890.1234567890'],
  undefined: ['numeric', "'NaN'", 'NaN'],
  single: ['real', "'0.1'", 0.1],
  wide: ['float8', "'0.30000000000000004'", 0.30000000000000004],
  endless: ['float8', "'-Infinity'", '-Infinity'],
  yes: ['boolean', 'true', true],
  words: [
    'text',
    String.raw`E'\uFEFFtab\t line\n return\r slash\\N é 😀'`,
    '\ufefftab\t line\n return\r slash\\N é 😀',
  ],
  looksnull: ['text', String.raw`'\N'`, '\\N'],
  blank: ['text', "''", ''],
  padded: ['char(3)', "'a'", 'a  '],
  absent: ['text', 'NULL', null],
  bytes: ['bytea', String.raw`'\x00ff5c'`, 'AP9c'],
  day: ['date', "'2024-02-29'", '2024-02-29'],
  ides: ['date', "'0044-03-15 BC'", '-000043-03-15'],
  instant: ['timestamptz', "'2024-06-01 12:00:00.12+02'", '2024-06-01T10:00:00.120000Z'],
  ancient: ['timestamptz', "'2000-01-01 00:00:00.5+00 BC'", '-001999-01-01T00:00:00.500000Z'],
  never: ['timestamptz', "'infinity'", 'Infinity'],
  wall: ['timestamp', "'2024-06-01 12:00:00.123456'", '2024-06-01T12:00:00.123456'],
  clock: ['timetz', "'12:00:00.000001+05:45'", '12:00:00.000001+05:45'],
  span: ['interval', "'1 day 2 hours'", 'P1DT2H'],
  json: ['jsonb', `'{"a": 9007199254740993}'`, '{"a": 9007199254740993}'],
  jsonnull: ['json', `'null'`, 'null'],
  uuid: ['uuid', "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
  mood: ['mood', "'sad'", 'sad'],
  moods: ['mood[]', `ARRAY['so, "so"', NULL]::mood[]`, ['so, "so"', null]],
  positive: ['positive', '5', 5],
  numbers: ['numbers', "'{1,2}'", [1, 2]],
  none: ['int[]', "'{}'", []],
  square: ['int[]', "'{{1,2},{3,4}}'", '{{1,2},{3,4}}'],
  shifted: ['int[]', "'[0:1]={1,2}'", '[0:1]={1,2}'],
  boxes: ['box[]', "'{(1,1),(0,0);(2,2),(1,1)}'", ['(1,1),(0,0)', '(2,2),(1,1)']],
  during: ['tstzrange', "'[2024-01-01 02:00+02,)'", '["2024-01-01 00:00:00+00",)'],
  pair: ['pair', "(1, 'x y')", '(1,"x y")'],
  cash: ['money', '-1234.5', '-$1,234.50'],
  relation: ['regclass', "'pg_class'", 'pg_class'],
  spans: ['interval[]', "ARRAY['-1 year 2 days -0.000001 seconds']::interval[]", ['P-1Y2DT-0.000001S']],
  address: ['inet', "'192.0.2.1/24'", '192.0.2.1/24'],
};

const LONG_MAX = 2n ** 63n - 1n;
const FROM_2000_TO_1970 = { days: 10_957, micros: 946_684_800_000_000n };
const long = avsc.types.LongType.__with({
  fromBuffer: (bytes) => bytes.readBigInt64LE(),
  toBuffer: () => Buffer.alloc(8),
  fromJSON: BigInt,
  toJSON: String,
  isValid: (value) => typeof value === 'bigint',
  compare: () => 0,
});

/** Gives each type a way to make values, and a way to read Postgres's binary form of one, which Evert never sees. */
function generatedTypes(random) {
  const pick = (choices) => choices[random(choices.length)];
  const bytes = (count) => Buffer.from(range(count).map(() => random(256)));
  const orEdge = (edges, make) => () => (random(6) ? make() : pick(edges));
  const two = (below, from = 0) => `${from + random(below)}`.padStart(2, '0');
  const day = (lastYear) =>
    `${pick([1 + random(4000), 1690 + random(600), 1 + random(lastYear)])}`.padStart(4, '0') +
    `-${two(12, 1)}-${two(28, 1)}`;
  const era = (text) => (Number.parseInt(text, 10) < 4700 && !random(4) ? `${text} BC` : text);
  const instant = (zone) =>
    orEdge(['infinity', '-infinity', '1970-01-01', '4714-11-24 BC', '294247-01-10 04:00:54.775806'], () =>
      era(`${day(294_000)} ${two(24)}:${two(60)}:${two(60)}.${random(10 ** random(7))}${zone()}`),
    );
  const readInstant = (sent) => {
    const micros = sent.readBigInt64BE();
    return micros === LONG_MAX || micros < -LONG_MAX ? micros : micros + FROM_2000_TO_1970.micros;
  };
  const readDate = (sent) =>
    sent.readInt32BE() + (Math.abs(sent.readInt32BE()) >= 2 ** 31 - 1 ? 0 : FROM_2000_TO_1970.days);
  const floats = ['NaN', 'Infinity', '-Infinity', '-0'];
  const characters = [
    'a',
    'NULL',
    ' ',
    '"',
    "'",
    '\\',
    ',',
    '{',
    '}',
    '\t',
    '\n',
    '\r',
    '\b',
    '\v',
    'é',
    '😀',
    '\ufeff',
    '\\N',
    '\\.',
  ];
  return {
    int2: [() => bytes(2).readInt16BE(), (sent) => sent.readInt16BE()],
    int4: [() => bytes(4).readInt32BE() >> random(32), (sent) => sent.readInt32BE()],
    int8: [
      orEdge([LONG_MAX, -LONG_MAX - 1n], () => bytes(8).readBigInt64BE() >> BigInt(random(64))),
      (sent) => sent.readBigInt64BE(),
    ],
    float4: [
      orEdge([...floats, '7.038531e-26', '-7.038531e-26'], () => bytes(4).readFloatBE()),
      (sent) => sent.readFloatBE(),
    ],
    float8: [orEdge([...floats, '5e-324'], () => bytes(8).readDoubleBE()), (sent) => sent.readDoubleBE()],
    bool: [() => pick([true, false]), (sent) => sent[0] === 1],
    bytea: [() => `\\x${bytes(random(9)).toString('hex')}`, (sent) => sent],
    text: [
      () =>
        range(random(5))
          .map(() => pick(characters))
          .join(''),
      (sent) => sent.toString(),
    ],
    date: [orEdge(['infinity', '-infinity', '4714-11-24 BC', '5874897-12-31'], () => era(day(5_000_000))), readDate],
    timestamp: [instant(() => ''), readInstant],
    timestamptz: [instant(() => `${pick('+-')}${two(14)}:${two(60)}`), readInstant],
  };
}

/** The elements of `array_send`'s result, for one dimension or none. */
function elementsOf(sent) {
  const elements = [];
  for (let at = 20; at < sent.length; ) {
    const length = sent.readInt32BE(at);
    elements.push(length < 0 ? null : sent.subarray(at + 4, at + 4 + length));
    at += 4 + Math.max(0, length);
  }
  return elements;
}

describe.each(RELEASES)('on the %s Postgres', (release) => {
  test('each type has its documented form, the same from snapshot and stream', async () => {
    const entries = Object.entries(EXAMPLES);
    const insert = (id) => `INSERT INTO users VALUES (${id}, ${entries.map(([, [, literal]]) => literal)})`;
    const columns = entries.map(([name, [type]]) => `"${name}" ${type}`);
    const project = await newCapture(`${TYPES}; CREATE TABLE users (id int PRIMARY KEY, ${columns}); ${insert(1)}`, {
      release,
    });
    await captureBoth(project, () => project.sql(insert(2)));
    const expected = Object.fromEntries(entries.map(([name, [, , value]]) => [name, value]));
    expect(await project.rows('users')).toEqual({ 1: { id: 1, ...expected }, 2: { id: 2, ...expected } });
  });

  test("generated values and arrays of them equal Postgres's binary form, read by plain avsc", async () => {
    const random = seeded(5);
    const types = Object.entries(generatedTypes(random));
    const columns = types.map(([type]) => `one_${type} ${type}, many_${type} ${type}[]`);
    const project = await newCapture(`CREATE TABLE users (id int PRIMARY KEY, ${columns})`, { release });
    const insert = async (ids) => {
      for (const id of ids) {
        const some = (make) => (random(10) ? String(make()) : null);
        const values = [id, ...types.flatMap(([, [make]]) => [some(make), range(random(4)).map(() => some(make))])];
        await project.sql(`INSERT INTO users VALUES (${values.map((_, index) => `$${index + 1}`)})`, values);
      }
    };
    await insert(range(500));
    await captureBoth(project, () => insert(range(500).map((id) => id + 500)));

    const sends = types.map(
      ([type]) => `array_send(ARRAY[one_${type}]) AS one_${type}, array_send(many_${type}) AS many_${type}`,
    );
    const expected = (await project.sql(`SELECT id, ${sends} FROM users ORDER BY id`)).map((row) => {
      const fields = types.flatMap(([type, [, read]]) => {
        const valuesOf = (name) => elementsOf(row[name]).map((sent) => sent && read(sent));
        return [
          [`one_${type}`, valuesOf(`one_${type}`)[0]],
          [`many_${type}`, valuesOf(`many_${type}`)],
        ];
      });
      return { id: row.id, ...Object.fromEntries(fields) };
    });
    const log = await project.log();
    const [registered] = await readAll(log, project.topic('_evert.schemas'));
    const schema = JSON.parse(JSON.parse(registered.value).entry.schema);
    const typeHook = (part) => (part?.type === 'long' ? long : undefined);
    const avro = avsc.Type.forSchema(schema, { registry: { long }, typeHook, wrapUnions: true });
    const bare = (wrapped) => {
      const [value] = wrapped === null ? [null] : Object.values(wrapped);
      return Array.isArray(value) ? value.map(bare) : value;
    };
    const found = (await readAll(log, project.topic('users'), undefined, 'hex')).map(({ value }) => {
      const { id, ...others } = avro.fromBuffer(Buffer.from(value, 'hex').subarray(5));
      return { id, ...Object.fromEntries(Object.entries(others).map(([name, wrapped]) => [name, bare(wrapped)])) };
    });
    expect(found).toHaveLength(1000);
    for (const row of found) expect(row).toEqual(expected[row.id]);
  });
});

test.each([
  ['date', "'2000-01-01'::date + (n - 1500) * 900", "'infinity'"],
  ['timestamptz', "'2000-01-01'::timestamptz + (n - 1500) * interval '900 days 1.5 seconds'", "'-infinity'"],
  ['bytea', 'int4send(n)', "''"],
  ['uuid', 'md5(n::text)::uuid', 'gen_random_uuid()'],
  ['numeric(10,2)', 'n / 7.0', "'NaN'"],
  ['int[]', 'ARRAY[n, -n]', "'{}'"],
  ['text', String.raw`E'\'\\' || n`, "''"],
])('a key of type %s leads from chunk to chunk, and to its tombstone', async (type, nth, edge) => {
  const tables = `CREATE TABLE users (id ${type} PRIMARY KEY, n int); INSERT INTO users SELECT ${nth}, n FROM generate_series(1, 600) n;
    INSERT INTO users VALUES (${edge}, 0)`;
  const project = await newCapture(tables, { more: { snapshotRate: 2000 } });
  await project.sql(`ALTER DATABASE ${project.database.client.database} SET standard_conforming_strings = off`);
  await project.catchUp();
  expect((await project.read('users')).map(({ value }) => value.n).sort((a, b) => a - b)).toEqual(range(601));
  await project.sql('DELETE FROM users WHERE n <> 7');
  await project.catchUp();
  expect(Object.values(await project.rows('users'))).toMatchObject([{ n: 7 }]);
});
