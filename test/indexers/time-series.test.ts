import { globSync } from 'tinyglobby';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { openDatabase } from '../../base/sqlite.ts';
import { DAY_MS, HOUR_MS } from '../../base/time.ts';
import { loadConfig } from '../../config/load.ts';
import { range } from '../support/basics.ts';
import { BACKENDS, engine, engineProxy } from '../support/indexes.ts';
import { connector } from '../support/project.ts';
import { newQueried, openSocket, serveHere } from '../support/queries.ts';

const FIELDS = { n: 'number', at: 'time', page: { type: 'text', facet: true } };
const TIME_SERIES = { time: 'at', shard: '1d', retention: '3d' };
const BY_DAY = "SELECT date_trunc('day', at) AS day, count(*) FROM views GROUP BY 1";

describe.each(BACKENDS)('on %s', (backend) => {
  test('a query reads only the shards of its period, and old shards are dropped whole', async () => {
    // The test starts at noon, so that no shard expires before the clock is moved.
    const { now } = Date;
    const today = Math.floor(now() / DAY_MS) + 1;
    let aheadMs = today * DAY_MS + 12 * HOUR_MS - now();
    const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + aheadMs);
    onTestFinished(() => clock.mockRestore());
    const startOf = (daysAgo) => new Date((today - daysAgo) * DAY_MS).toISOString();
    const viewsOf = (daysAgo, count, page = 'red fox') =>
      range(count).map((n) => ({ n, page, at: (today - daysAgo) * DAY_MS + n }));

    const proxy = backend === 'opensearch' ? await engineProxy() : undefined;
    const backends = proxy && { opensearch: { opensearch: proxy.url } };
    const views = { from: 'events', fields: FIELDS, backend, timeSeries: TIME_SERIES };
    const project = await newQueried({ indexes: { views } }, { backends });
    const strays = [{ n: 0, at: -1 }, ...viewsOf(-200, 1)];
    await project.produce([
      ...viewsOf(4, 5),
      ...viewsOf(3, 2000),
      ...viewsOf(2, 3, 'blue fox'),
      ...viewsOf(0, 2),
      ...strays,
    ]);
    const { url, services, rows, lines, stop } = await serveHere(project);
    await expect.poll(() => lines.join()).toContain('generation 1 is built');
    const client = await openSocket(url);
    client.subscribe(1, BY_DAY);
    const days = (counts) => counts.map(([daysAgo, count]) => ({ day: startOf(daysAgo), count }));
    await client.latest(1).toEqual(
      days([
        [3, 2000],
        [2, 3],
        [0, 2],
      ]),
    );
    expect(await services.index('views').verify()).toMatchObject({ ok: true, documents: { count: 2005, rejected: 2 } });
    const options = { filter: { n: { lt: 2 } }, sort: ['at:desc'], facets: ['page'], limit: 3, offset: 1 };
    expect(await services.search('views', 'fox', options)).toMatchObject({
      total: 6,
      hits: [{ doc: { at: startOf(0) } }, { doc: { n: 1, page: 'blue fox' } }, { doc: { at: startOf(2) } }],
      facets: {
        page: [
          { value: 'red fox', count: 4 },
          { value: 'blue fox', count: 2 },
        ],
      },
    });

    const oneDay = () => rows('SELECT count(*) FROM views WHERE at >= $1 AND at < $2', startOf(2), startOf(1));
    const [file] = globSync('.evert/state/**/*.sqlite', { cwd: project.folder, absolute: true, dot: true });
    const pages = () => {
      const database = openDatabase(file, { readOnly: true });
      const { page_count } = database.prepare('PRAGMA page_count').get();
      database.close();
      return page_count;
    };
    const pagesBefore = backend === 'sqlite' && pages();
    const underAlias = async () => (await engine('GET', `${project.topic('views')}/_count`)).count;
    if (backend === 'opensearch') {
      let shards: unknown;
      proxy.handle = async ({ body }, forward) => {
        const answer = await forward();
        if (body.includes('"lt"')) shards = answer.body._shards;
        return answer;
      };
      expect(await oneDay()).toEqual([{ count: 3 }]);
      expect(shards).toMatchObject({ total: 4, skipped: 3 });
      await expect.poll(underAlias).toBe(2005);
    }

    aheadMs += DAY_MS;
    await services.producer.events('events', [...viewsOf(3, 1), ...viewsOf(-1, 1)]);
    await client.latest(1).toEqual(
      days([
        [2, 3],
        [0, 2],
        [-1, 1],
      ]),
    );
    expect(await rows('SELECT count(*) FROM views')).toEqual([{ count: 6 }]);
    expect(await services.index('views').verify()).toMatchObject({ ok: true, documents: { count: 6 } });

    if (backend === 'sqlite') {
      expect(pages()).toBeLessThan(pagesBefore);
      const database = openDatabase(file);
      database.exec(`DROP TABLE documents_${today}`);
      database.close();
      expect(await oneDay()).toEqual([{ count: 3 }]);
      await expect(rows(BY_DAY)).rejects.toThrow('the request failed');
    } else {
      const indexes = async () => Object.keys(await engine('GET', `${project.topic('evert.views.1-*')}/_alias`));
      expect(await indexes()).toHaveLength(4);
      for (const step of ['rebuild', 'cutover', 'drop']) await services.index('views')[step]();
      expect([await indexes(), await underAlias()]).toEqual([[], 6]);
    }
    await stop();
  });
});

test('a time series needs events, a time field, a built-in back end and not too many shards', async () => {
  const backends = { own: { module: 'own.js' } };
  const project = await newQueried({ connectors: connector() }, { backends });
  for (const [change, problem] of [
    [{ from: 'users' }, 'users holds rows that change'],
    [{ backend: 'own' }, 'back end own cannot hold a time series'],
    [{ timeSeries: { time: 'n' } }, 'no time field "n"'],
    [{ timeSeries: { time: 'AT', shard: '1m', retention: '1d' } }, 'longer than 1000 shards'],
  ]) {
    project.configure({ indexes: { views: { from: 'events', fields: FIELDS, timeSeries: TIME_SERIES, ...change } } });
    expect(() => loadConfig(project.configFile, project.env).indexes.get('views')).toThrow(problem);
  }
});
