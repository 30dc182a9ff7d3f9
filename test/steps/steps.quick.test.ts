import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { createDriver } from '../../index.ts';
import { range } from '../support/basics.ts';
import { optional, pages, withFields, withSteps } from './sample-steps.ts';

const COUNTRIES = fileURLToPath(new URL('../../examples/web-analytics/sample-countries.mmdb', import.meta.url));

test('steps compose, and a derived event passes through them from the first, with an id of its own', async () => {
  const { drain } = await withSteps({ run: ['clean', 'parents'] });
  const records = await drain(pages('home', 'robots', 'docs/a/b', 'robots/x'));
  expect(records.map(({ value }) => [value.page, value.note])).toEqual([
    ['home', null],
    ['docs/a/b', 'DOCS/A/B'],
    ['docs/a', 'DOCS/A'],
    ['docs', 'DOCS'],
    ['robots/x', 'ROBOTS/X'],
  ]);
  expect(new Set(records.map(({ headers }) => headers['evert.id'])).size).toBe(5);
  expect(records[3].time).toBe(records[1].time);
});

test("a key's timers fire among its events in the order of time, and the last one when the stream ends", async () => {
  const { drain } = await withSteps({ run: 'absence', by: 'page' });
  const records = await drain([0, 900, 5000, 5500].map((at) => ({ at, page: 'a' })));
  const gone = records.filter(({ value }) => value.page === 'gone');
  expect(gone.map(({ key, value, time }) => [key, value.n, value.at, time])).toEqual([
    ['a', 1, '1970-01-01T00:00:01.900Z', '1970-01-01T00:00:01.900Z'],
    ['a', 3, '1970-01-01T00:00:06.500Z', '1970-01-01T00:00:06.500Z'],
  ]);
});

test('an event waits for all of the timers before it, however many', async () => {
  const { drain } = await withSteps({ run: 'ticking', by: 'page' });
  expect((await drain([{ at: 0 }, { at: 3_600_000 }]))[1].value.note).toBe('3600');
});

test("an aggregate's windows wait for the timers of the steps before it", async () => {
  const aggregates = { counted: { stream: 'out', by: 'page', window: '1s', grace: '0s', select: { n: 'count(*)' } } };
  const { project } = await withSteps({ run: 'absence', by: 'userId' }, { aggregates });
  const driver = createDriver(project.configFile);
  for (const n of range(300)) driver.send('events', { n, at: 10 * n, userId: n });
  const rows = (await driver.drain('counted')).map(({ value }) => [
    value.page,
    value.windowStart[18],
    value.n,
    value.windowClosed,
  ]);
  const windows = (page, seconds) => seconds.map((second) => [page, second, '100', true]);
  expect(rows).toEqual([...windows('gone', ['1', '2', '3']), ...windows('home', ['0', '1', '2'])]);
});

test("a fold makes a table of each entity's events", async () => {
  const { project, drain } = await withSteps(
    { fold: 'cart', by: 'userId', schema: 'cart.avsc' },
    { streams: { events: { schema: 'event.avsc', key: 'userId', time: 'at' } } },
  );
  const fields = [
    { name: 'userId', type: 'long' },
    { name: 'pages', type: { type: 'array', items: 'string' } },
  ];
  project.write('cart.avsc', { type: 'record', name: 'Cart', fields });
  const stories = { 1: ['a', 'wait', 'b'], 2: ['a', 'leave'], 3: ['a', 'wait'], 4: ['leave', 'c'] };
  const rows = await drain(
    Object.entries(stories).flatMap(([userId, story]) => story.map((page) => ({ userId, page }))),
  );
  expect(rows.map(({ key, value }) => [key, value])).toEqual([
    ['1', { userId: '1', pages: ['a', 'b'] }],
    ['3', { userId: '3', pages: [] }],
    ['4', { userId: '4', pages: ['c'] }],
  ]);
});

test('pairEvents makes one event of two in either order, and lets go of those that stay alone', async () => {
  const run = [{ pairEvents: { field: 'page', timeout: '1s' } }];
  const { project, drain } = await withSteps(
    { run, by: 'userId' },
    { streams: { events: { schema: 'event.avsc', key: 'userId', time: 'at' } } },
  );
  project.write('noted.avsc', withFields(optional('durationMs', 'long')));
  const events = [
    [1, 'game.started', 100],
    [2, 'game.stopped', 150],
    [1, 'call.started', 200],
    [2, 'game.started', 120],
    [1, 'ping', 250],
    [1, 'game.stopped', 400],
    [1, 'call.stopped', 1300],
  ];
  const records = await drain(events.map(([userId, page, at]) => ({ userId, page, at })));
  expect(records.map(({ value }) => [value.userId, value.page, value.durationMs])).toEqual([
    ['2', 'game', '30'],
    ['1', 'ping', null],
    ['1', 'game', '300'],
    ['1', 'call.started.unpaired', null],
    ['1', 'call.stopped.unpaired', null],
  ]);
});

test('countryOfIp reads a file in the MaxMind format', async () => {
  const { drain } = await withSteps({
    module: undefined,
    run: [{ countryOfIp: { file: COUNTRIES, field: 'page', into: 'note' } }],
  });
  const known = { '192.0.2.127': 'US', '192.0.2.128': 'DE', ' ::ffff:198.51.100.1': 'IN', '2001:DB8::1': 'SE' };
  const addresses = { ...known, '203.0.113.200': null, '192.0.2': null, '192.0.2.300': null, '': null };
  const records = await drain(pages(...Object.keys(addresses)));
  expect(records.map(({ value }) => value.note)).toEqual(Object.values(addresses));
});

test('a mistake in the steps is named at its place, and stops them', async () => {
  const { project, declare, drain } = await withSteps({ run: 'clean' });
  project.write('broken.ts', 'export const = 1;');
  const mistakes = [
    [{ run: 'noBot' }, /no step "noBot".*Did you mean "noBots"/],
    [{ run: 'notAStep' }, /notAStep is not a step/],
    [{ run: 'cart', by: 'userId' }, /a fold, which can only come last/],
    [{ fold: 'loud', by: 'userId' }, /loud is not a fold/],
    [{ fold: 'cart' }, /whose events to fold/],
    [{ run: 'absence' }, /absence keeps state.*Say in by/],
    [{ run: 'numbered' }, /numbered keeps state.*Say in by/],
    [{ run: 'twoCounters', by: 'page' }, /several steps in twoCounters keep state/],
    [{ run: 'named' }, /a table that is not listed/],
    [{ run: 'slow' }, /step slow is async/],
    [{ run: [{ loud: { a: 1 } }] }, /loud takes no options/],
    [{ run: [{ pairEvents: { timeout: 1 } }], by: 'userId' }, /pairEvents cannot be set up.*timeout/],
    [{ run: [{ pairEvents: { timeout: 'soon' } }], by: 'userId' }, /"soon" is not a duration from 1ms/],
    [{ run: [{ countryOfIp: { file: 'steps.ts' } }] }, /not a database in MaxMind's format/],
    [{ run: 'clean', module: 'broken.ts' }, /broken.ts cannot be loaded.*broken.ts:1:1\d/],
    [{ run: 'clean', module: 'none.ts' }, /there is no file \S*none.ts/],
  ];
  for (const [steps, message] of mistakes) {
    declare(steps);
    const error = await (async () => drain(pages('a')))().catch((thrown) => thrown);
    expect(`${error.message} ${error.fix}`).toMatch(message);
    expect(error).toMatchObject({ code: 'BAD_CONFIG', message: expect.stringMatching(/evert\.yaml:\d+:\d+: /) });
  }
  declare({ run: [{ label: { text: 'hello' } }] });
  expect((await drain(pages('a')))[0].value.note).toBe('hello');
});
