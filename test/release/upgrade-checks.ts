// Compares each output of the deployment in upgrade/ with Postgres's own answer.
import { join } from 'node:path';
import avro from 'avsc';
import { globSync } from 'tinyglobby';
import { expect } from 'vitest';
import { call } from './command.ts';

const sortedBy = (rows, ...fields) =>
  rows.toSorted((a, b) => fields.map((field) => (a[field] > b[field]) - (a[field] < b[field])).find(Boolean) ?? 0);

const eventsIn = async (project, name) => (await project.read(name)).map(({ value }) => value);
const rowsIn = async (project, name) => Object.values(await project.rows(name));

/** Times come as ISO 8601, as they do from Evert. */
const answerOf = async (project, query) => JSON.parse(JSON.stringify(await project.sql(query)));

const TOTALS = 'SELECT game, sum(ms)::int AS ms FROM plays GROUP BY game ORDER BY game';
const MEMBERS = `SELECT users.id, users.name, teams.name AS team
  FROM users LEFT JOIN teams ON teams.id = team_id ORDER BY users.id`;

export async function expectCapture(project, firstUsers) {
  for (const table of ['users', 'teams'])
    expect(sortedBy(await rowsIn(project, table), 'id')).toEqual(
      await answerOf(project, `SELECT * FROM ${table} ORDER BY id`),
    );

  const records = (await project.read('users')).map(({ key, headers }) => ({
    id: Number(key),
    op: headers['evert.op'],
  }));
  const isCopied = ({ op }) => op === 'snapshot';
  expect(sortedBy(records.filter(isCopied), 'id')).toMatchObject(firstUsers);
  const streamed = records.filter((record) => !isCopied(record));
  expect(sortedBy(streamed, 'id')).toEqual(
    await answerOf(project, 'SELECT id, op FROM user_edits ORDER BY id, number'),
  );

  const edits = (await eventsIn(project, 'user-edits')).map(({ op, before, after }) => {
    return { id: (before ?? after).id, op, before: before?.name ?? null, after: after?.name ?? null };
  });
  expect(sortedBy(edits, 'id')).toEqual(
    await answerOf(project, 'SELECT id, op, before, after FROM user_edits ORDER BY id, number'),
  );
  expect(sortedBy(await eventsIn(project, 'visits'), 'n')).toEqual(
    await answerOf(project, 'SELECT n, at, "userId", page, ms FROM visits ORDER BY n'),
  );
}

export async function expectJoins(project) {
  expect(sortedBy(await eventsIn(project, 'enriched'), 'n')).toEqual(
    await answerOf(project, 'SELECT n, at, name, team, 1000 / ms AS rate FROM visits WHERE ms > 0 ORDER BY n'),
  );
  expect(sortedBy(await rowsIn(project, 'members'), 'id')).toEqual(await answerOf(project, MEMBERS));
  const rosters = `SELECT id, name,
      (SELECT json_agg(json_build_object('name', name) ORDER BY id DESC) FROM users WHERE team_id = teams.id) AS members
    FROM teams ORDER BY id`;
  expect(sortedBy(await rowsIn(project, 'rosters'), 'id')).toEqual(await answerOf(project, rosters));
}

export async function expectAggregates(project) {
  // A window closes once the stream's clock is a minute of grace past its end.
  const isClosed = (end) => `${end} + interval '1 minute' <= (SELECT max(at) FROM plays) AS "windowClosed"`;
  const hourly = `WITH timely AS (SELECT *, date_bin('1 hour', at, '2026-01-01Z') AS hour FROM plays WHERE NOT is_late)
    SELECT game, hour AS "windowStart", hour + interval '1 hour' AS "windowEnd", ${isClosed("hour + interval '1 hour'")},
      count(*) AS plays, sum(ms) AS total, min(ms) AS least, max(n) AS latest, count(DISTINCT "userId") AS players,
      percentile_disc(0.5) WITHIN GROUP (ORDER BY ms) AS median,
      (SELECT json_agg(tops ORDER BY value) FROM (
        SELECT "userId" AS value, count(*)::text, true AS exact FROM timely same
        WHERE (same.game, same.hour) = (timely.game, timely.hour) GROUP BY 1) tops) AS keenest
    FROM timely GROUP BY game, hour ORDER BY game, hour`;
  const windows = (await rowsIn(project, 'hourly')).map((row) => ({ ...row, keenest: sortedBy(row.keenest, 'value') }));
  expect(sortedBy(windows, 'game', 'windowStart')).toEqual(await answerOf(project, hourly));

  const sessions = `WITH gaps AS (
      SELECT *, at - lag(at) OVER (PARTITION BY "userId" ORDER BY at) AS gap FROM plays WHERE NOT is_late),
    numbered AS (
      SELECT *, count(*) FILTER (WHERE gap > '30 minutes') OVER (PARTITION BY "userId" ORDER BY at) AS session FROM gaps)
    SELECT "userId", min(at) AS "windowStart", max(at) + interval '30 minutes' AS "windowEnd",
      ${isClosed("max(at) + interval '30 minutes'")}, count(*) AS plays
    FROM numbered GROUP BY "userId", session ORDER BY 1, 2`;
  expect(sortedBy(await rowsIn(project, 'sessions'), 'userId', 'windowStart')).toEqual(
    await answerOf(project, sessions),
  );
}

export async function expectSteps(project) {
  const counted = `WITH counted AS (
      SELECT n, game, at, (row_number() OVER later)::int AS ms,
        coalesce(lead(at) OVER later, (SELECT max(at) FROM plays)) AS next_at
      FROM plays WHERE NOT is_late WINDOW later AS (PARTITION BY "userId" ORDER BY n))
    SELECT n, game, ms FROM counted
    UNION ALL SELECT n, 'break', ms FROM counted WHERE next_at > at + interval '30 minutes'
    ORDER BY n, game`;
  expect(sortedBy(await eventsIn(project, 'counted'), 'n', 'game')).toMatchObject(await answerOf(project, counted));
  expect(sortedBy(await rowsIn(project, 'totals'), 'game')).toEqual(await answerOf(project, TOTALS));
}

export async function expectArchive(project) {
  const events = [];
  for (const file of globSync('date=*/*.avro', { cwd: join(project.folder, 'archive'), absolute: true }))
    for await (const { event } of avro.createFileDecoder(file)) events.push(event);
  expect(sortedBy(events, 'n')).toMatchObject(await answerOf(project, 'SELECT n, page FROM visits ORDER BY n'));
}

export async function expectDeadLetters(project, evert) {
  const causes = {
    db: "outbox WHERE type <> 'visit'",
    enriched: 'visits WHERE ms = 0',
    hourly: 'plays WHERE is_late',
  };
  for (const [name, rows] of Object.entries(causes)) {
    const letters = (await evert.run('dead-letters', 'list', name, '--json')).trim().split('\n').map(JSON.parse);
    expect(letters, name).toHaveLength((await project.sql(`SELECT FROM ${rows}`)).length);
  }
  // The counts are kept in the cuts, so they include what the release did.
  const [counts] = await project.sql(`SELECT count(*) FILTER (WHERE ms > 0)::int AS joined,
    count(*) FILTER (WHERE ms = 0)::int AS "deadLetters" FROM visits`);
  expect((await project.status('enriched')).counts).toMatchObject(counts);
}

export async function expectCleanAudit(evert) {
  const { ok, checks } = await evert.json('audit');
  expect(checks.filter(({ status }) => status !== 'equal')).toEqual([]);
  expect(new Set(checks.map(({ layer }) => layer))).toEqual(new Set(['topic', 'table', 'join', 'index']));
  expect(ok).toBe(true);
}

export async function expectRowsByKey(project, url) {
  const rows = async () => (await call(`${url}/v1/tables/totals`)).rows.map(({ value }) => value);
  await expect.poll(rows).toEqual(await answerOf(project, TOTALS));
}

const queryOf = (url, sql) => async () => (await call(`${url}/v1/query`, { sql })).rows;

export async function expectHistory(project, url) {
  const visits = 'SELECT n, name FROM visits WHERE ms > 0 AND team IS NOT NULL ORDER BY n';
  for (const index of ['history', 'shared-history'])
    await expect
      .poll(queryOf(url, `SELECT n, name FROM "${index}" ORDER BY n LIMIT 1000`))
      .toEqual(await answerOf(project, visits));
}

/** The release's second generation is live, and its first is the one that a rollback goes to. */
export async function expectBothGenerations(project, url, name) {
  const index = `${url}/v1/indexes/${name}`;
  const members = await answerOf(project, MEMBERS);
  const everything = queryOf(url, `SELECT * FROM "${name}" ORDER BY id`);
  await expect.poll(everything).toEqual(members);
  expect(await call(`${index}/verify`, {})).toMatchObject({ generation: 2, ok: true });
  expect(await call(`${index}/rollback`, {})).toMatchObject({ generation: 1, status: 'live' });
  await expect.poll(everything).toEqual(members.map(({ id, name }) => ({ id, name })));
  expect((await call(index)).generations).toHaveLength(2);
}
