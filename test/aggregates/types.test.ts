import { expect, test } from 'vitest';
import { WindowGrid } from '../../aggregates/window-grid.ts';
import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../base/time.ts';
import { range } from '../support/basics.ts';
import { connector, NO_DATABASE, newProject } from '../support/project.ts';

const STEPS = `
export const count = { kind: 'fold', onEvent: (row) => ({ n: (row?.n ?? 0) + 1 }) };`;
const NOTHING = { connectors: {}, joins: {}, streams: {} };
const AT = { name: 'at', type: { type: 'long', logicalType: 'timestamp-millis' } };
const record = (...fields) => ({ type: 'record', name: 'Event', fields });
const rowsOf = (evert, name, key = []) =>
  evert.rows(name, key, { limit: 1000 }).then(({ rows }) => rows.map(({ value }) => value));
const warningsOf = (project) => project.use(async (evert) => JSON.stringify(await evert.check()));

/** Each column's type, and values among which some are equal and differ in spelling, or sort unlike their text. */
const COLUMNS = {
  price: ['numeric', '9.50', '100.00', '9.5', '-0.0', '0', '1e30'],
  odd: ['numeric', 'NaN', 'Infinity', '-Infinity', '1', '1.0'],
  cost: ['numeric(8, 2)', '9.5', '100', '-3'],
  level: ['level', 'high', 'low', 'medium'],
  email: ['citext', 'Ann@Example.org', 'ann@example.org', 'BO@x', 'al@x'],
  sku: ['char(8)', 'AB12', 'AB12  ', 'B'],
  code: ['bpchar', 'a  ', 'a', 'b '],
  span: ['interval', '1 month', '30 days', '720 hours', '2 days', '-1 day 1 second', '10 days'],
  attrs: ['jsonb', '{"color": "red", "n": 1.0}', '{"n": 1, "color": "red"}', '{"color": "blue"}', '[10]', '[9]'],
  weight: ['float8', '0', '-0', 'NaN', '-Infinity', '1.5'],
  host: ['inet', '10.0.0.1', '9.0.0.1', '::1'],
  cash: ['money', '9.5', '1000', '-2'],
};

test('groups, extremes, distinct counts and sums of captured types are those of Postgres', async () => {
  const names = Object.keys(COLUMNS);
  const measuresOf = (name) => [
    [`least_${name}`, `min(after.${name})`],
    [`most_${name}`, `max(after.${name})`],
    [`kinds_${name}`, `approx_count_distinct(after.${name})`],
  ];
  const sums = { total: 'sum(after.price)', mean: 'avg(after.cost)', strange: 'sum(after.odd)' };
  const aggregates = {
    groups: {
      stream: 'edits',
      by: [...names, 'attrs.color'].map((name) => `after.${name}`),
      select: { n: 'count(*)' },
    },
    whole: {
      stream: 'edits',
      select: { ...Object.fromEntries(names.flatMap(measuresOf)), ...sums, often: 'top(after.email, 1)' },
    },
  };
  const project = await newProject(
    'embedded',
    { ...NOTHING, connectors: connector({ items: { changes: 'edits', partitions: 1 } }), aggregates },
    {
      tables: `CREATE EXTENSION citext; CREATE TYPE level AS ENUM ('low', 'medium', 'high');
        CREATE TABLE items (id int PRIMARY KEY, ${names.map((name) => `${name} ${COLUMNS[name][0]}`)})`,
    },
  );
  await project.catchUp('db');
  // Each row differs from the first in one column. The second half meets state that has been stored.
  const items = names.flatMap((varied) =>
    COLUMNS[varied].slice(1).map((value) => names.map((name) => (name === varied ? value : COLUMNS[name][1]))),
  );
  for (const half of [0, 1]) {
    for (const [id, values] of [...items, []].entries()) {
      if (id % 2 !== half) continue;
      const row = names.map((_, at) => values[at] ?? null);
      await project.sql(`INSERT INTO items VALUES (${id}, ${names.map((_, at) => `$${at + 1}`)})`, row);
    }
    await project.catchUp();
  }

  await project.use(async (evert) => {
    const [whole] = await rowsOf(evert, 'whole');
    const groups = await project.sql(
      `SELECT count(*)::text AS n, attrs->>'color' AS color, array_agg(id) AS ids FROM items GROUP BY ${names}`,
    );
    expect(await rowsOf(evert, 'groups')).toHaveLength(groups.length);
    for (const { n, color, ids } of groups) {
      for (const id of ids.filter((id) => id < items.length))
        expect(await rowsOf(evert, 'groups', items[id]), String(items[id])).toMatchObject([{ n, color }]);
    }
    for (const name of names) {
      const first = (order) => `(SELECT ${name} FROM items ORDER BY 1 ${order} NULLS LAST LIMIT 1)`;
      const [found] = await project.sql(
        `SELECT $1 = ${first('ASC')} AS least, $2 = ${first('DESC')} AS most, count(DISTINCT ${name})::text AS kinds FROM items`,
        [whole[`least_${name}`], whole[`most_${name}`]],
      );
      expect(found, name).toEqual({ least: true, most: true, kinds: whole[`kinds_${name}`] });
    }
    const [expected] = await project.sql(
      'SELECT sum(price)::text AS total, avg(cost)::text AS mean, sum(odd)::text AS strange FROM items',
    );
    expect(whole).toMatchObject(expected);
    const [ann] = await project.sql(`SELECT count(*)::text AS n FROM items WHERE email = 'ANN@example.org'`);
    expect(whole.often).toMatchObject([{ value: 'ann@example.org', count: ann.n }]);
    // The event with the code "a" spells this group in the fewest bytes.
    expect(await rowsOf(evert, 'groups', items[0])).toMatchObject([
      { price: '9.50', cost: '9.50', sku: 'AB12    ', code: 'a', email: 'Ann@Example.org', span: 'P1M' },
    ]);
  });
  expect(await warningsOf(project)).not.toMatch(/began that way|built again/);
});

test('a version that began on text goes on with it when its input gains types, and the next version has them', async () => {
  const schemaWith = (typeOf) =>
    record(
      { name: 'email', type: typeOf({ name: 'citext', kind: 'extension' }) },
      { name: 'price', type: typeOf({ name: 'numeric' }) },
    );
  const dearest = { stream: 'sales', by: 'email', select: { n: 'count(*)', most: 'max(price)' } };
  const counted = { stream: 'sales', by: 'email', module: 'steps.mjs', fold: 'count', schema: 'count.avsc' };
  const project = await newProject(
    'embedded',
    {
      ...NOTHING,
      streams: { sales: { schema: 'sale.avsc', partitions: 2 } },
      aggregates: { dearest },
      steps: { counted },
    },
    NO_DATABASE,
  );
  project.write('steps.mjs', STEPS);
  project.write('count.avsc', record({ name: 'email', type: 'string' }, { name: 'n', type: 'int' }));
  project.write(
    'sale.avsc',
    schemaWith(() => 'string'),
  );
  await project.produce([{ email: 'Ann', price: '9.50' }], 'sales');
  await project.catchUp();

  project.write(
    'sale.avsc',
    schemaWith((type) => ({ type: 'string', 'evert.type': type })),
  );
  await project.produce(
    [
      { email: 'ann', price: '20' },
      { email: 'Ann', price: '100.00' },
    ],
    'sales',
  );
  await project.catchUp();
  expect(await project.rows('dearest')).toEqual({
    Ann: { email: 'Ann', n: '2', most: '9.50' },
    ann: { email: 'ann', n: '1', most: '20' },
  });
  expect(await project.rows('counted')).toEqual({ Ann: { email: 'Ann', n: 2 }, ann: { email: 'ann', n: 1 } });
  expect(await project.use((evert) => rowsOf(evert, 'dearest', ['Ann']))).toMatchObject([{ n: '2' }]);
  const warnings = await warningsOf(project);
  expect(warnings).toMatch(/evert\.yaml:\d+:\d+: max goes by the text of numeric.*set version: 2/);
  expect(warnings).toMatch(/evert\.yaml:\d+:\d+: by goes by the text of citext/);

  project.configure({
    aggregates: { dearest: { ...dearest, version: 2 } },
    steps: { counted: { ...counted, version: 2 } },
  });
  await project.catchUp();
  expect(await project.rows('dearest')).toEqual({ ann: { email: 'Ann', n: '3', most: '100.00' } });
  expect(await project.use((evert) => rowsOf(evert, 'counted', ['ANN']))).toEqual([{ email: 'ann', n: 3 }]);
  expect(await warningsOf(project)).not.toMatch(/goes by the text/);
});

test('a text with a NUL is a group of its own, which both kinds of join find', async () => {
  const select = { n: 'count(*)' };
  const lookup = { other: { table: 'again', on: 'page', fields: ['n'] } };
  const project = await newProject(
    'embedded',
    {
      ...NOTHING,
      streams: { views: { schema: 'view.avsc', partitions: 1 }, asks: { schema: 'view.avsc', partitions: 1 } },
      aggregates: {
        pages: { stream: 'views', by: 'page', select },
        again: { stream: 'views', by: 'page', select },
        daily: { stream: 'views', by: 'page', window: '1d', select },
      },
      joins: { both: { table: 'pages', lookup }, asked: { stream: 'asks', lookup } },
    },
    NO_DATABASE,
  );
  project.write('view.avsc', record({ name: 'page', type: ['null', 'string'] }));
  const pages = ['home', 'home\0x', 'home\0', '\0', '', 'home\\0x', 'høme\0x', null];
  const counts = new Map(pages.map((page, at) => [page, String(at + 1)]));
  await project.produce(
    pages.flatMap((page, at) => range(at + 1).map(() => ({ page }))),
    'views',
  );
  await project.catchUp();
  await project.produce(
    pages.map((page) => ({ page })),
    'asks',
  );
  await project.catchUp();

  const found = new Map([...counts, [null, undefined]]);
  const byPage = (rows, pick) => new Map(rows.map((row) => [row.page, pick(row)]));
  const both = Object.values(await project.rows('both'));
  expect(byPage(both, ({ n }) => n)).toEqual(counts);
  expect(byPage(both, ({ other }) => other?.n)).toEqual(found);
  const asked = (await project.read('asked')).map(({ value }) => value);
  expect(byPage(asked, ({ other }) => other?.n)).toEqual(found);
  await project.use(async (evert) => {
    for (const name of ['pages', 'daily'])
      for (const page of pages.slice(0, -1))
        expect(await rowsOf(evert, name, [page])).toMatchObject([{ page, n: counts.get(page) }]);
  });
});

test('days in a named zone are those of Postgres, and what fits no window or sum is a dead letter', async () => {
  const select = { n: 'count(*)' };
  const zones = { oslo: 'Europe/Oslo', howe: 'Australia/Lord_Howe' };
  const project = await newProject('embedded', {
    ...NOTHING,
    streams: { ticks: { schema: 'tick.avsc', time: 'at', partitions: 1 } },
    aggregates: {
      oslo: { stream: 'ticks', window: { size: '1d', timeZone: zones.oslo }, select },
      howe: { stream: 'ticks', window: { size: '1d', timeZone: zones.howe }, select },
      summed: { stream: 'ticks', select: { ...select, total: 'sum(size)' } },
    },
  });
  project.write('tick.avsc', record(AT, { name: 'size', type: 'double' }));
  const times = ['2024-03-29', '2024-04-05', '2024-10-04', '2024-10-25'].flatMap((day) =>
    range(200).map((n) => Date.parse(day) + n * 30 * MINUTE_MS),
  );
  const ticks = [-DAY_MS, ...times].map((at, n) => ({ at, size: n < 2 ? 1e308 : 0 }));
  await project.produce(ticks, 'ticks');
  await project.catchUp();
  for (const [name, zone] of Object.entries(zones)) {
    const days = await project.sql(
      `SELECT day AT TIME ZONE $2 AS start, (day + interval '1 day') AT TIME ZONE $2 AS end, count(*)::text AS n
       FROM unnest($1::float8[]) AS ms, date_trunc('day', to_timestamp(ms / 1000) AT TIME ZONE $2) AS day
       GROUP BY day ORDER BY day`,
      [times, zone],
    );
    const rows = await project.use((evert) => rowsOf(evert, name));
    expect(
      rows.map(({ windowStart, windowEnd, n }) => ({ start: new Date(windowStart), end: new Date(windowEnd), n })),
    ).toEqual(days);
    expect(new Set(days.map(({ start, end }) => end - start)).size).toBe(3);
  }
  expect(await project.rows('summed')).toEqual({ '[]': { n: String(times.length), total: 1e308 } });
  for (const name of ['oslo', 'summed']) expect((await project.status(name)).counts.deadLetters).toBe(1);

  for (const timeZone of [...Object.values(zones), 'America/Santiago', 'Asia/Kathmandu']) {
    const expected = await project.sql(
      `SELECT date_trunc('week', t, $2) AS week, date_trunc('hour', t, $2) AS hour,
         ARRAY(SELECT (date_trunc('day', t AT TIME ZONE $2) - back * interval '1 day') AT TIME ZONE $2
           FROM generate_series(2, 0, -1) AS back) AS hops
       FROM unnest($1::float8[]) AS ms, to_timestamp(ms / 1000) AS t ORDER BY ms`,
      [times, timeZone],
    );
    const startsOf = (sizeMs, everyMs) => {
      const grid = new WindowGrid({ sizeMs, everyMs, timeZone });
      return times.map((timeMs) => grid.windowsAt(timeMs).map(([startMs]) => new Date(startMs)));
    };
    expect(startsOf(7 * DAY_MS, 7 * DAY_MS)).toEqual(expected.map(({ week }) => [week]));
    expect(startsOf(3 * DAY_MS, DAY_MS)).toEqual(expected.map(({ hops }) => hops));
    // Where the clocks move by half an hour, the hours of date_trunc overlap.
    if (timeZone !== zones.howe) expect(startsOf(HOUR_MS, HOUR_MS)).toEqual(expected.map(({ hour }) => [hour]));

    // Windows that are shorter than a day hold their event, and each start has one end.
    for (const [sizeMs, everyMs] of [
      [HOUR_MS, HOUR_MS],
      [2 * HOUR_MS, 30 * MINUTE_MS],
      [6 * HOUR_MS, 6 * HOUR_MS],
    ]) {
      const grid = new WindowGrid({ sizeMs, everyMs, timeZone });
      const windows = times.flatMap((timeMs) => grid.windowsAt(timeMs).map((bounds) => [...bounds, timeMs]));
      const ends = new Map(windows);
      expect(new Set(windows.map(([, , timeMs]) => timeMs)).size).toBe(times.length);
      expect(
        windows.filter(([start, end, timeMs]) => timeMs < start || timeMs >= end || ends.get(start) !== end),
      ).toEqual([]);
    }
  }
});
