// Generated orders that come out of order, and what Postgres makes of them.
import { expect } from 'vitest';
import { range, seeded } from './basics.ts';

export const START_MS = Date.parse('2026-03-02T00:00:00Z');
export const GRACE_MS = 60_000;

export const ORDER_SCHEMA = {
  type: 'record',
  name: 'Order',
  fields: [
    { name: 'n', type: 'int' },
    { name: 'at', type: { type: 'long', logicalType: 'timestamp-millis' } },
    { name: 'shop', type: 'int' },
    { name: 'buyer', type: ['null', 'long'], default: null },
    { name: 'item', type: ['null', 'string'], default: null },
    { name: 'price', type: { type: 'bytes', logicalType: 'decimal', precision: 9, scale: 2 } },
    { name: 'weight', type: ['null', 'double'], default: null },
  ],
};
export const ORDERS = { schema: 'order.avsc', key: 'shop', time: 'at', id: 'n', partitions: 3, idle: 'forever' };

/** Generates two orders a second. Most are seconds behind, and one in fifty up to ten minutes. */
export function generateOrders(count, seed = 1) {
  const random = seeded(seed);
  return range(count).map((n) => ({
    n,
    at: START_MS + 500 * n - 100 * random(random(50) === 0 ? 6000 : 500),
    shop: random(12),
    buyer: random(20) === 0 ? null : random(150),
    item: random(10) === 0 ? null : ['tea', 'Tea', 'café', '茶', 'a"b', ''][random(6)] + random(1 + random(5)),
    price: ((random(40_000) - 2000) / 100).toFixed(2),
    // Quarters add up exactly, in any order.
    weight: random(8) === 0 ? null : random(200) / 4,
  }));
}

/** Each function as Evert has it, and as Postgres has it over the rows `g` of a group. */
const MEASURES = {
  orders: ['count(*)', 'count(*)::text'],
  items: ['count(item)', 'count(item)::text'],
  shopSum: ['sum(shop)', 'sum(shop)::text'],
  buyerSum: ['sum(buyer)', 'sum(buyer)::text'],
  takings: ['sum(price * 2)', 'sum(price * 2)::text'],
  heft: ['sum(weight)', 'sum(weight)'],
  meanPrice: ['avg(price)', 'avg(price)::text'],
  meanShop: ['avg(shop)', 'avg(shop)::text'],
  meanWeight: ['avg(weight)', 'avg(weight)'],
  cheapest: ['min(price)', 'min(price)::text'],
  firstItem: ['min(item)', 'min(item COLLATE "C")'],
  heaviest: ['max(weight)', 'max(weight)'],
  lastItem: ['last(item)', '(array_agg(item ORDER BY at DESC, n DESC) FILTER (WHERE item IS NOT NULL))[1]'],
  buyers: ['approx_count_distinct(buyer)', 'count(DISTINCT buyer)::text'],
  heavy: ['approx_percentile(weight, 0.9)', 'percentile_disc(0.9) WITHIN GROUP (ORDER BY weight)'],
  best: ['top(item, 3)', 'top3(array_agg(item))'],
};
export const SELECT = Object.fromEntries(Object.entries(MEASURES).map(([name, [ours]]) => [name, ours]));

/** Stores the stream as it lies in the log. `clock` is the latest time that came before in the order's partition. */
export async function storeOrders(project) {
  const records = (await project.read('orders')).map(({ value, partition, offset }) => ({
    ...value,
    at: Date.parse(value.at),
    partition,
    offset,
  }));
  await project.sql(
    `CREATE TABLE orders AS SELECT *, coalesce(max(at) OVER (PARTITION BY partition ORDER BY "offset"), 0) AS clock
     FROM json_to_recordset($1) AS (n int, at bigint, shop int, buyer bigint, item text, price numeric(9, 2),
                                    weight float8, partition int, "offset" int)`,
    [JSON.stringify(records)],
  );
  await project.sql(`CREATE FUNCTION top3(items text[]) RETURNS json RETURN (
    SELECT coalesce(json_agg(json_build_object('value', item, 'count', times::text, 'exact', true)), '[]') FROM (
      SELECT item, count(*) AS times FROM unnest(items) AS item WHERE item IS NOT NULL
      GROUP BY item ORDER BY times DESC, item COLLATE "C" LIMIT 3) AS best)`);
  return records.length;
}

/** The orders that are on time, each with the start and the end of each of its windows. */
function inWindows({ size, every = size, gap }, by, where) {
  if (gap) {
    const group = `PARTITION BY ${by.join(', ')}`;
    return `SELECT *, min(at) OVER session AS start, max(at) OVER session + ${gap} AS "end" FROM (
      SELECT *, count(*) FILTER (WHERE is_first) OVER (${group} ORDER BY at) AS number FROM (
        SELECT *, at - lag(at) OVER (${group} ORDER BY at) >= ${gap} AS is_first
        FROM orders WHERE ${where} AND at + ${GRACE_MS} >= clock) AS marked) AS numbered
      WINDOW session AS (${group}, number)`;
  }
  if (!size) return `SELECT * FROM orders WHERE ${where}`;
  return `SELECT * FROM (SELECT *, start + ${size} AS "end", min(start) OVER (PARTITION BY n) + ${size} AS first_end
    FROM orders, generate_series(at - at % ${every}, at - ${size} + 1, -${every}) AS start WHERE ${where}) AS spread
    WHERE first_end + ${GRACE_MS} > clock`;
}

/** Compares an aggregate's table and its count of late events with Postgres's. Returns both sizes. */
export async function expectAggregate(project, name, { by, window = {}, where = 'true' }, isClosed) {
  const windowed = window.size || window.gap ? ['start', '"end"'] : [];
  const measures = Object.entries(MEASURES).map(([measure, [, theirs]]) => `${theirs} AS "${measure}"`);
  const rows = await project.sql(
    `SELECT ${[...by, ...windowed, ...measures]} FROM (${inWindows(window, by, where)}) AS g
     GROUP BY ${[...by, ...windowed].join() || '()'}`,
  );
  const iso = (ms) => new Date(Number(ms)).toISOString();
  const expected = rows.map(({ start, end, ...row }) => {
    const parts = by.map((field) => (row[field] === null ? null : String(row[field])));
    if (start) parts.push(iso(start).replace('Z', '000Z'));
    const bounds = start && { windowStart: iso(start), windowEnd: iso(end), windowClosed: isClosed(Number(end)) };
    return [parts.length === 1 ? (parts[0] ?? '\0') : JSON.stringify(parts), { ...row, ...bounds }];
  });
  expect(await project.rows(name), name).toEqual(Object.fromEntries(expected));
  const [{ late }] = await project.sql(
    `SELECT count(*)::int AS late FROM orders WHERE ${where} AND n NOT IN (SELECT n FROM (${inWindows(window, by, where)}) AS g)`,
  );
  expect((await project.status(name)).counts, name).toMatchObject({ late, deadLetters: late });
  return { rows: rows.length, late };
}

/** Gives the config of an aggregate that `expectAggregate` can check. */
export function declared({ by, window, where, stream = 'orders', partitions }) {
  const spans = window && Object.fromEntries(Object.entries(window).map(([key, ms]) => [key, `${ms}ms`]));
  return { stream, by: by.length > 0 ? by : undefined, window: spans, where, partitions, select: SELECT };
}
