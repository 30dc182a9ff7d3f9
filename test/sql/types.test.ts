import pg from 'pg';
import { expect, test } from 'vitest';
import { ByteWriter } from '../../base/bytes.ts';
import { Incomputable } from '../../schema/incomputable.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { cast } from '../../sql/casts.ts';
import { columnWriter } from '../../sql/columns.ts';
import { compile } from '../../sql/compile.ts';
import { parseExpression } from '../../sql/parse.ts';
import { typeOfAvro } from '../../sql/types/catalog.ts';
import { commonType } from '../../sql/types/common.ts';
import { comparingConverter } from '../../sql/types/convert.ts';
import { range, seeded } from '../support/basics.ts';
import { scratchDatabase } from './scratch-database.ts';
import { TYPED_COLUMNS, writeValue } from './typed-columns.ts';

const columns = Object.entries(TYPED_COLUMNS).map(([name, [sql, avro, texts]]) => {
  return { name, sql, avro, texts, type: typeOfAvro(avro) };
});
const ordered = columns.filter(({ name }) => name !== 'spot');
const layoutOf = (some) =>
  new RecordLayout({ type: 'record', name: 'Row', fields: some.map(({ name, avro }) => ({ name, type: avro })) });
const client = scratchDatabase('types');

const valuesOf = ({ sql, texts }) =>
  `(VALUES ${texts.map((text, at) => `(${at}, ${pg.escapeLiteral(text)}::${sql})`).join(', ')})`;

test('every type reads, prints and casts to text as Postgres does', async () => {
  for (const column of ordered) {
    const { rows } = await client.query(`SELECT v, v::text AS t FROM ${valuesOf(column)} a(i, v) ORDER BY i`);
    const { parse, print, toText = print } = column.type;
    const found = column.texts.map((text) => ({ v: print(parse(text)), t: toText(parse(text)) }));
    expect(found, column.sql).toEqual(rows);
  }
});

test("order, equality keys and sort bytes are Postgres's, also between two types", async () => {
  for (const [a, b] of ordered.flatMap((a) => ordered.map((b) => [a, b]))) {
    const common = commonType(a.type, b.type);
    const query = `SELECT i, j, (x > y)::int - (x < y)::int AS sign FROM ${valuesOf(a)} a(i, x), ${valuesOf(b)} b(j, y)`;
    const result = await client.query(query).catch((error) => error);
    const pair = `${a.sql} and ${b.sql}`;
    expect(common !== undefined, pair).toBe(!result.code?.startsWith('42'));
    // A bigint that is no oid fails the whole query.
    if (result.code === '22003' && common.name === 'oid') continue;
    for (const { i, j, sign } of common ? result.rows : []) {
      const x = comparingConverter(a.type, common)(a.type.parse(a.texts[i]));
      const y = comparingConverter(b.type, common)(b.type.parse(b.texts[j]));
      const { compare, key, bytes } = common.order;
      const found = {
        sign: Math.sign(compare(x, y)) + 0,
        bytes: Buffer.compare(Buffer.from(bytes(x), 'latin1'), Buffer.from(bytes(y), 'latin1')),
        isSameKey: key(x) === key(y),
        isPrefix: bytes(x).startsWith(bytes(y)),
      };
      const expected = { sign: Number(sign), bytes: Number(sign), isSameKey: sign === '0', isPrefix: sign === '0' };
      expect(found, `${pair}: ${a.texts[i]} and ${b.texts[j]}`).toEqual(expected);
    }
  }
});

const EXPRESSIONS = `price > '9.99'; price + price; price * whole; price / price; price % price; round(price, 1); - price;
  price::numeric(4, 1); price::int; price::real; greatest(price, whole); price BETWEEN 1 AND 10; price IN (1.5, 100);
  small + small; small * 2; abs(small); single + single; single * 2; single::numeric; coalesce(single, price);
  level <= 'medium'; least(level, 'medium'); level || '!'; CASE WHEN flag THEN level ELSE 'low' END > 'medium';
  sku = 'AB12'; sku = varying; sku = plain; length(sku); sku || '!'; sku LIKE '%2'; concat(sku, flag, host);
  plain::char(3) = varying::varchar(3); email = 'ANN@x.org'; email LIKE 'ANN%'; nullif(email, 'AB12'); email = varying;
  valid_to::date; valid_to > born; born::timestamp; born - born; valid_to + interval '1 day'; date_trunc('day', wall);
  extract(year from valid_to); extract(dow from valid_to); span > '25 hours'; span = interval '1 day'; clock < '10:00';
  attrs = '{"b": 1.00}'; host::text; cash::numeric; object = 5; counts > '{9}'; counts; tags; prices = '{1.5,2}'; blob;
  level > 'low'::level; (level::text || plain)::level; level = ANY('{low}'::level[]); seats = '[1,10)'; band < '[1,2]'::numrange; plain::int4range`;

test("expressions over captured columns give Postgres's values", async () => {
  const random = seeded(16);
  for (const sql of EXPRESSIONS.split(';')) {
    const used = ordered.filter(({ name }) => new RegExp(`\\b${name}\\b`).test(sql));
    const layout = layoutOf(used);
    const { evaluate } = cast(compile(parseExpression(sql), layout), 'text');
    for (const _ of range(25)) {
      const texts = used.map(({ texts }) => texts[random(texts.length)]);
      const out = new ByteWriter();
      for (const [at, column] of used.entries()) writeValue(column, texts[at], out);
      const row = used.map((column, at) => `$${at + 1}::${column.sql} AS ${column.name}`);
      const expected = await client.query(`SELECT (${sql})::text FROM (SELECT ${row}) r`, texts).then(
        ({ rows }) => Object.values(rows[0])[0],
        (error) => (error.code.startsWith('22') || error.code === '0A000' ? 'an error' : Promise.reject(error)),
      );

      layout.locate(out);
      let found = 'an error';
      try {
        found = evaluate(out);
      } catch (error) {
        if (!(error instanceof Incomputable)) throw error;
      }
      expect(found, `${sql} of ${texts}`).toEqual(expected);
    }
  }
});

test('what the first release computed on the text still compiles, with a warning', () => {
  const collation = { name: 'en_US', ordersByCodePoint: false, isDeterministic: true };
  const layout = layoutOf([
    ...columns,
    { name: 'city', avro: { type: 'string', postgres: { name: 'text', collation } } },
  ]);
  const expected = {
    "price LIKE '9%'": ['on-text'],
    'length(price)': ['on-text'],
    "spot = 'x'": ['on-text'],
    "coalesce(level, 'none')": ['on-text'],
    "attrs || '!'": ['on-text'],
    "price > '9.99'": ['rebuild'],
    "level <= 'medium'": ['rebuild'],
    "sku = 'AB12'": ['rebuild'],
    "attrs || '{}'": ['rebuild'],
    'coalesce(sku, plain)': ['rebuild'],
    'single * single': ['rebuild'],
    'single::text': ['rebuild'],
    "substring(plain, '2')": ['rebuild'],
    "sku ~ 'a'": [],
    "attrs ->> 'a' = 'b'": [],
    "city < 'M'": ['collation'],
    "city = 'M'": [],
    "level = 'low'": [],
    'price > 9.99': [],
    'price::numeric > 9.99': [],
  };
  for (const [sql, kinds] of Object.entries(expected)) {
    const found = [];
    compile(parseExpression(sql), layout, ({ kind }) => found.push(kind));
    expect(found, sql).toEqual(kinds);
  }
  expect(() => compile(parseExpression('attrs::json = attrs::json'), layout)).toThrow('comparing json');
  expect(() => compile(parseExpression('level > 1'), layout)).toThrow('cannot take level and integer');
});

test('a computed column carries the type of its value', () => {
  const column = { name: 'out', expression: parseExpression("coalesce(level, 'low')"), isVerbatim: false };
  expect(columnWriter(column, layoutOf(columns)).field.type.branches[1]).toEqual(TYPED_COLUMNS.level[1]);
});
