import { expect, test } from 'vitest';
import { range } from '../support/basics.ts';
import {
  declared,
  expectAggregate,
  generateOrders,
  ORDER_SCHEMA,
  ORDERS,
  START_MS,
  storeOrders,
} from '../support/orders.ts';
import { connector, newProject } from '../support/project.ts';

async function shop(aggregates, { stream = {}, kind = 'embedded', ...more } = {}) {
  const streams = { orders: { ...ORDERS, ...stream } };
  const project = await newProject(kind, { connectors: {}, joins: {}, streams, aggregates, ...more });
  project.write('order.avsc', ORDER_SCHEMA);
  return project;
}

/** Runs everything in this process while the work lasts. */
function running(project, work) {
  return project.use(async (evert) => {
    const stopping = new AbortController();
    const run = evert.run({ signal: stopping.signal });
    await expect.poll(() => project.lines.join()).toContain('listening on');
    await Promise.race([work(evert), run]).finally(() => stopping.abort());
    await run;
  });
}

const order = (n, atMs, more = {}) => ({ n, at: START_MS + atMs, shop: 1, price: '1.00', ...more });
const COUNTED = { stream: 'orders', by: 'shop', window: '1m', grace: '10s', select: { orders: 'count(*)' } };
const windowsOf = async (evert, name = 'counted') =>
  (await evert.rows(name, [1])).rows.map(({ value }) => [
    value.windowStart.slice(14, 19),
    value.orders,
    value.windowClosed,
  ]);

test('partitions that come one after another, through a join, give what Postgres gives', async () => {
  const aggregates = {
    tumbling: { by: ['item'], window: { size: 60_000 }, stream: 'shuffled' },
    sessions: { by: ['buyer', 'shop'], window: { gap: 300_000 } },
  };
  const project = await shop(
    Object.fromEntries(Object.entries(aggregates).map(([name, one]) => [name, declared(one)])),
    {
      joins: { shuffled: { stream: 'orders', where: 'true', key: 'buyer' } },
      kind: 'kafka',
    },
  );
  // As Java hashes them, these shops have a partition each.
  const shops = [1, 4, 0];
  const orders = generateOrders(3000).map((one) => ({ ...one, shop: shops[one.shop % 3] }));
  for (const only of shops) {
    await project.produce(
      orders.filter((one) => one.shop === only),
      'orders',
    );
    await project.catchUp();
  }
  await storeOrders(project);
  const [{ partitions, reached }] = await project.sql(
    'SELECT count(*)::int AS partitions, min(at) AS reached FROM (SELECT max(at) AS at FROM orders GROUP BY partition) AS each',
  );
  expect(partitions).toBe(3);
  for (const [name, aggregate] of Object.entries(aggregates)) {
    const { late } = await expectAggregate(project, name, aggregate, (endMs) => endMs + 60_000 <= reached);
    expect(late).toBeGreaterThan(10);
  }
});

test('windows close when the stream goes idle, an event for them is a dead letter, and later ones still count', async () => {
  const project = await shop(
    { counted: COUNTED, brief: { ...COUNTED, retention: '1h' } },
    { stream: { idle: '200ms' } },
  );
  await running(project, async (evert) => {
    await evert.produce('orders', [order(1, 5000), order(2, 61_000), order(3, 59_000)]);
    await expect
      .poll(() => windowsOf(evert))
      .toEqual([
        ['00:00', '2', true],
        ['01:00', '1', true],
      ]);
    await evert.produce('orders', [order(4, 62_000), order(5, 125_000)]);
    await expect
      .poll(async () => (await windowsOf(evert)).slice(1))
      .toEqual([
        ['01:00', '1', true],
        ['02:00', '1', true],
      ]);
    await expect.poll(async () => (await project.read('brief')).filter(({ value }) => !value).length).toBe(3);
    expect(await windowsOf(evert, 'brief')).toEqual([]);
  });
  expect((await project.status('counted')).counts).toMatchObject({ joined: 4, late: 1, deadLetters: 1 });
  const { stdout } = await project.cli('dead-letters', 'list', 'counted');
  expect(stdout).toMatch(/^\S+ {2}\S+orders\/\d\/\d+ {2}it is late: its window has closed\n$/);
});

test('an aggregate is joined, indexed and read over HTTP like any table', async () => {
  const project = await shop(
    {
      counted: COUNTED,
      takings: { stream: 'orders', by: 'buyer', select: { total: 'sum(price)', latest: 'max(at)' } },
    },
    {
      connectors: { db: { postgres: '${DATABASE_URL}', heartbeat: '50ms', tables: { users: { partitions: 2 } } } },
      joins: { spenders: { table: 'users', lookup: { spent: { table: 'takings', on: 'id', fields: ['total'] } } } },
      indexes: {
        spenders: { from: 'spenders', fields: { name: 'text', 'spent.total': 'number' } },
        windows: { from: 'counted', fields: { windowStart: 'time', orders: 'number' } },
      },
    },
  );
  await project.sql(`INSERT INTO users VALUES (1, 'one'), (2, 'two')`);
  await project.produce(
    range(5).map((n) => order(n, n * 30_000, { buyer: 1, price: '2.25' })),
    'orders',
  );
  await project.catchUp();
  const { hits } = await project.search('spenders', '', { filter: { 'spent.total': { gt: 11 } } });
  expect(hits).toMatchObject([{ id: '1', doc: { name: 'one' } }]);
  expect((await project.search('windows', '', { filter: { orders: 2 } })).total).toBe(2);

  await running(project, async () => {
    const url = /listening on (\S+)/.exec(project.lines.join(' '))[1];
    const get = async (path) => (await fetch(`${url}/v1/tables/${path}`)).json();
    expect(await get('takings?key=01')).toEqual({
      rows: [{ key: '1', value: { buyer: '1', total: '11.25', latest: '2026-03-02T00:02:00.000000Z' } }],
      next: null,
    });
    expect((await get('takings?key=2')).rows).toEqual([]);
    const first = await get('counted?key=1&limit=2');
    const rest = await get(`counted?key=1&limit=2&cursor=${encodeURIComponent(first.next)}`);
    expect([...first.rows, ...rest.rows].map(({ value }) => value.orders)).toEqual(['2', '2', '1']);
    expect(rest.next).toBe(null);
    expect((await get('counted?key=1&key=2026-03-02T01:01:00%2B01:00')).rows).toEqual([first.rows[1]]);
    expect((await get('takings?key=1&key=2')).error.message).toBe('the key of takings is (buyer)');
    expect((await get('users')).error).toMatchObject({ code: 'NOT_FOUND' });
  });
});

test('an event that cannot be computed changes nothing, and an edit of what is counted needs a version', async () => {
  const select = { orders: 'count(*)', share: 'sum(100 / shop)' };
  const project = await shop({ counted: { stream: 'orders', select } });
  await project.produce([order(1, 0, { shop: 0 }), order(2, 0, { shop: 4 })], 'orders');
  await project.catchUp();
  expect(await project.rows('counted')).toEqual({ '[]': { orders: '1', share: '25' } });
  expect((await project.status('counted')).counts).toMatchObject({ deadLetters: 1, late: 0 });

  const edited = { stream: 'orders', select: { ...select, share: 'sum(shop)' } };
  project.configure({ aggregates: { counted: edited } });
  await expect(project.catchUp()).rejects.toMatchObject({
    code: 'JOIN_CHANGED',
    fix: expect.stringContaining('version: 2'),
  });
  project.configure({ aggregates: { counted: { ...edited, version: 2 } } });
  await project.catchUp();
  expect(await project.rows('counted')).toEqual({ '[]': { orders: '2', share: '4' } });
});

test("a table's changes are aggregated, by workers with standbys, and an old version is dropped whole", async () => {
  const connectors = connector({ users: { changes: 'edits' } });
  const edits = { stream: 'edits', by: 'after.city', select: { n: 'count(*)' }, standbys: 1 };
  const project = await newProject('embedded', { connectors, joins: {}, aggregates: { moves: edits } });
  await project.catchUp('db');
  await project.sql(`INSERT INTO users SELECT id, 'user', 'city ' || id % 4 FROM generate_series(1, 40) AS id`);
  await project.sql(`UPDATE users SET name = 'renamed'`);
  const counted = async (times) => {
    expect(await project.cli('run', '--workers', '2', '--until-caught-up')).toMatchObject({ code: 0 });
    const rows = await project.sql(`SELECT city, (${times} * count(*))::text AS n FROM users GROUP BY city`);
    expect(await project.rows('moves')).toEqual(Object.fromEntries(rows.map((row) => [row.city, row])));
  };
  await counted(2);
  const topicsOf = async () => (await project.json('plan', '--resources')).topics.map(({ name }) => name);
  const before = await topicsOf();
  project.configure({ aggregates: { moves: { ...edits, where: "op = 'update'", version: 2 } } });
  await counted(1);

  const after = await topicsOf();
  const log = await project.log();
  const old = before.filter((topic) => !after.includes(topic));
  expect(old).toEqual(expect.arrayContaining([project.topic('moves'), project.topic('_evert.state.moves')]));
  await project.json('join', 'drop', 'moves');
  for (const topic of old) expect(await log.ranges(topic), topic).toBeUndefined();
});

test('values at the edges are grouped and kept as Postgres would, or become dead letters, and never stop the part', async () => {
  const project = await shop({
    numbers: {
      stream: 'orders',
      where: 'shop = 1',
      by: { size: 'item::numeric' },
      select: { total: 'sum(item::numeric)' },
    },
    times: { stream: 'orders', where: 'shop = 2', select: { latest: 'max(at)' } },
    texts: { stream: 'orders', where: 'shop = 3', select: { best: 'top(item, 1)', orders: 'count(*)' } },
  });
  const texts = range(3000).map((n) =>
    order(n, 0, { shop: 3, item: n % 100 === 0 ? 'often' : `${n}${'\u0001'.repeat(330)}` }),
  );
  const times = [order(0, 0, { shop: 2, at: '1766748000000000000' }), order(1, 0, { shop: 2 })];
  for (const more of [[...texts, ...times, order(0, 0, { shop: 3, item: 'x'.repeat(3000) })], []]) {
    await project.produce([...more, ...['1.5', '1.50', '1e1000'].map((item) => order(0, 0, { item }))], 'orders');
    await project.catchUp();
  }
  const totals =
    await project.sql(`SELECT sum(item)::text AS total FROM unnest('{1.5, 1.50, 1e1000}'::numeric[]) AS item,
    generate_series(1, 2) GROUP BY item ORDER BY item`);
  expect(Object.values(await project.rows('numbers')).sort((a, b) => a.size.length - b.size.length)).toMatchObject(
    totals,
  );
  expect(await project.rows('times')).toEqual({ '[]': { latest: '2026-03-02T00:00:00.000000Z' } });
  expect(await project.rows('texts')).toEqual({
    '[]': { best: [{ value: 'often', count: '30', exact: true }], orders: '3000' },
  });
  for (const name of ['times', 'texts']) expect((await project.status(name)).counts.deadLetters).toBe(1);
});

test('a mistake in an aggregate is named at its place', async () => {
  const mistakes = [
    [{ select: { n: 'count(distinct buyer)' } }, /DISTINCT in an aggregate.*approx_count_distinct/],
    [{ select: { n: 'sum(shop) / count(*)' } }, /not one call of an aggregate function/],
    [{ select: { n: 'median(price)' } }, /the aggregate median is not supported/],
    [{ select: { n: 'sum(item)' } }, /of type text, which is not a number/],
    [{ select: { n: 'approx_percentile(weight, 95)' } }, /a fraction from 0 to 1/],
    [{ select: { n: 'top(item)' } }, /top\(VALUE, N\)/],
    [{ select: { n: 'max(wieght)' } }, /no field "wieght".*Did you mean "weight"/],
    [{ select: { shop: 'count(*)' } }, /two fields "shop"/],
    [{ by: { parsed: 'item::json' } }, /grouping by json is not supported/],
    [{ window: { size: '1d', timeZone: 'Europe/Olso' } }, /no time zone "Europe\/Olso"/],
    [{ window: { gap: '1m', timeZone: 'Europe/Oslo' } }, /session is the same in every time zone/],
    [{ window: { size: '1m', gap: '1m' } }, /kind of the window is not clear/],
    [{ window: { size: '1m', every: '2m' } }, /fall between windows/],
    [{ window: { size: '1d', every: '1s' } }, /86400 windows.*limit is 1000/],
    [{ window: { size: '201s', every: '1s' }, select: { n: 'top(item, 1)' } }, /1005 sketches.*limit is 1000/],
    [{ window: undefined, retention: '1d' }, /retention is for the rows of windows/],
    [{ stream: 'counted' }, /read their own output/],
  ];
  const project = await shop({});
  for (const [change, message] of mistakes) {
    project.configure({ aggregates: { counted: { ...COUNTED, ...change } } });
    const found = await project
      .use(async (evert) => (await evert.check()).findings.find(({ code }) => code))
      .catch((error) => error);
    expect(`${found.message} ${found.fix}`).toMatch(message);
    expect(found.message).toMatch(/evert\.yaml:\d+:\d+: /);
  }
});
