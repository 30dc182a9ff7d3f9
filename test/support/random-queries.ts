// Generated rows, and generated SQL over them that Postgres takes as it is.
import { HOUR_MS, MINUTE_MS } from '../../base/time.ts';
import { range } from './basics.ts';

export const TABLE = `CREATE TABLE users (id int PRIMARY KEY, name text COLLATE "C", city text COLLATE "C", big bigint,
    n int, price numeric, ok boolean, seen timestamptz, at timestamptz, tags text[]);
  CREATE FUNCTION match(text, text) RETURNS boolean
    AS $$SELECT string_to_array(lower($1), ' ') @> string_to_array(lower($2), ' ')$$ LANGUAGE sql STRICT`;

export const FIELDS = {
  id: 'number',
  name: 'text',
  city: 'keyword',
  big: 'number',
  n: 'number',
  price: 'number',
  ok: 'boolean',
  seen: 'time',
  at: 'time',
  tags: 'keyword',
};

const micros = { type: 'long', logicalType: 'timestamp-micros' };
const TYPES = { name: 'string', city: 'string', big: 'long', n: 'int', price: 'double', ok: 'boolean', seen: micros };
export const SCHEMA = {
  type: 'record',
  name: 'User',
  fields: [
    { name: 'id', type: 'int' },
    ...Object.entries(TYPES).map(([name, type]) => ({ name, type: ['null', type] })),
    { name: 'at', type: micros },
    { name: 'tags', type: { type: 'array', items: 'string' } },
  ],
};

/** Days on which some zone's clocks change: at midnight, by half an hour, or back to a second midnight. */
const DAYS = ['1969-12-30', '2018-11-03', '2024-03-09', '2024-04-05', '2024-10-26', '2024-11-02', '2024-12-29'];
const ZONES = [
  'UTC',
  'Europe/Paris',
  'America/New_York',
  'Asia/Kathmandu',
  'America/Sao_Paulo',
  'America/Havana',
  'Australia/Lord_Howe',
];
const UNITS = ['second', 'minute', 'hour', 'day', 'week', 'month', 'quarter', 'year'];
const VALUES = {
  name: ['red fox', 'Red owl', 'green frog', 'blue fox', 'fox', ''],
  city: ['Oslo', 'oslo', 'Århus', 'århus', '', '北京', "O'Fallon", '50%_[a]*', 'a\\b.c', 'two\nlines', '😀', 'ｚ'],
  big: ['-9223372036854775807', '-1', '0', '7', '9007199254740992', '9007199254740993', '9223372036854775806'],
  n: [-3, 0, 1, 2, 5, 1000],
  price: [-2.5, 0, 0.125, 3, 19.75, 1000000],
  ok: [true, false],
};
const PATTERNS = [
  'o%',
  '%o',
  '_slo',
  'å%',
  '%',
  '_',
  '',
  '%\\%%',
  '%\\_[%',
  '%*',
  'a\\\\b.c',
  'a.%',
  'two_l%',
  '%d _o%',
  "%'%",
];
const WORDS = ['fox', 'RED', 'fox red', 'frog green', 'cat'];

export function randomRows(random, count) {
  const pick = (list) => list[random(list.length)];
  const orNull = (value) => (random(6) === 0 ? null : value);
  const seen = () =>
    new Date(Date.parse(pick(DAYS)) + random(220) * 20 * MINUTE_MS - random(2))
      .toISOString()
      .replace('Z', pick(['Z', '001Z', '999Z']));
  const nowMs = Date.now();
  return range(count).map((id) => ({
    id,
    ...Object.fromEntries(Object.entries(VALUES).map(([name, values]) => [name, orNull(pick(values))])),
    seen: orNull(seen()),
    // No whole number of hours before now() comes near one.
    at: new Date(nowMs - (random(24 * 40) + 0.5) * HOUR_MS).toISOString(),
    tags: pick([[], ['a'], ['a', 'b'], ['c', 'b', 'b']]),
  }));
}

/** Gives a query and its parameters. Its ORDER BY leaves no tie. */
export function randomQuery(random, rows) {
  const pick = (list) => list[random(list.length)];
  const some = (most, make) => range(1 + random(most)).map(make);
  const params = [];
  const bind = (value) => `$${params.push(value)}`;
  const literal = (value, isText) => (isText ? `'${value.replaceAll("'", "''")}'` : String(value));
  const given = (value, isText) => (random(3) === 0 ? bind(value) : literal(value, isText));
  const valueFor = (field) => {
    if (random(15) === 0) return 'NULL';
    if (FIELDS[field] === 'number' && random(4) === 0) return pick(['1.5', '-0.5', '2 + 3', '1e30', '-1e30', '7.0']);
    if (field === 'at' && random(3) > 0)
      return pick([
        `now() - interval '${random(900)} hours'`,
        `current_timestamp - interval '1 month' + ${random(20)} * interval '1 day'`,
        `date_trunc('week', now() - interval '1w 2d', '${pick(ZONES)}')`,
      ]);
    if (field === 'seen' && random(3) === 0) return given(pick(DAYS), true);
    const value = VALUES[field] ? pick(VALUES[field]) : pick(rows.filter((row) => row[field] !== null))[field];
    return given(value, !['number', 'boolean'].includes(FIELDS[field]));
  };
  const ordered = ['name', 'city', 'big', 'n', 'price', 'seen', 'at', 'at'];
  const maybeNot = () => pick(['', '', 'NOT ']);
  const test = () => {
    const field = pick(ordered);
    const any = pick([...ordered, 'ok']);
    return pick([
      () => `${field} ${pick(['<', '<=', '>', '>='])} ${valueFor(field)}`,
      () => `${valueFor(field)} ${pick(['<', '<=', '>', '>=', '='])} ${field}`,
      () => `${any} ${pick(['=', '<>', '!=', 'IS DISTINCT FROM', 'IS NOT DISTINCT FROM'])} ${valueFor(any)}`,
      () => `${field} ${maybeNot()}IN (${some(4, () => valueFor(field))})`,
      () => `city = ANY(${bind(range(random(3)).map(() => pick([...VALUES.city, null])))})`,
      () => `${field} ${maybeNot()}BETWEEN ${valueFor(field)} AND ${valueFor(field)}`,
      () => `${any} IS ${maybeNot()}NULL`,
      () => `${pick(['city', 'name'])} ${maybeNot()}${pick(['LIKE', 'ILIKE'])} ${given(pick(PATTERNS), true)}`,
      () => `match(name, ${given(pick(WORDS), true)})`,
      () => `${given(pick(['a', 'b', 'z']), true)} = ANY(tags)`,
      () => pick(['ok', 'ok IS NOT TRUE', '(n > 1) IS FALSE', '1 = 1']),
    ])();
  };
  const condition = (depth) =>
    depth === 0 || random(3) === 0
      ? test()
      : `${maybeNot()}(${some(3, () => condition(depth - 1)).join(pick([' AND ', ' OR ']))})`;
  const bucket = () =>
    `date_trunc('${pick(UNITS)}', ${pick(['seen', 'seen', 'at'])}${pick(['', ...ZONES.map((zone) => `, '${zone}'`)])})`;
  const measure = () =>
    pick([
      'count(*)',
      `count(${pick(['', 'DISTINCT '])}${pick([...ordered, 'ok'])})`,
      `${pick(['min', 'max'])}(${pick(ordered)})`,
      `${pick(['sum', 'avg'])}(${pick(['big', 'n', 'price'])})`,
    ]);
  const way = () => pick(['', ' DESC']) + pick(['', '', ' NULLS FIRST', ' NULLS LAST']);
  const where = random(5) === 0 ? '' : `WHERE ${condition(2)}`;
  const limit = pick(['', '', `LIMIT ${random(12)}`, `LIMIT 7 OFFSET ${random(9)}`]);
  const named = (columns) => columns.map((column, at) => `${column} AS c${at}`).join(', ');
  if (random(3) === 0) {
    const columns = ['id', ...some(3, () => pick([...Object.keys(FIELDS), bucket()]))];
    const order = [...some(2, () => pick([...ordered, 'ok']) + way()), 'id'];
    return { sql: `SELECT ${named(columns)} FROM users ${where} ORDER BY ${order} ${limit}`, params };
  }
  const keys = [...new Set(range(random(3)).map(() => pick([...ordered, 'ok', bucket(), bucket(), bucket()])))];
  const places = keys.map((_, at) => at + 1 + way());
  if (keys.length > 0 && random(8) === 0)
    return { sql: `SELECT DISTINCT ${named(keys)} FROM users ${where} ORDER BY ${places} ${limit}`, params };
  const measures = some(3, measure);
  // Averages that differ in their 16th digit are equal here, and not in Postgres.
  const sorted = measures.flatMap((one, at) =>
    one !== 'avg(big)' && random(3) === 0 ? `c${keys.length + at}${way()}` : [],
  );
  const clauses = [
    keys.length > 0 && `GROUP BY ${keys.map((key, at) => pick([key, at + 1, `c${at}`]))}`,
    random(5) === 0 && `HAVING ${pick(['count(*) > 2', 'NOT sum(n) <= 5.5', "max(city) < 'p' OR min(price) IS NULL"])}`,
    keys.length > 0 && `ORDER BY ${[...sorted, ...places]} ${limit}`,
  ];
  return {
    sql: `SELECT ${named([...keys, ...measures])} FROM users ${where} ${clauses.filter(Boolean).join(' ')}`,
    params,
  };
}
