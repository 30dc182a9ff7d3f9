import { expect, test } from 'vitest';
import { Span } from '../../base/bytes.ts';
import { HOUR_MS, pause } from '../../base/time.ts';
import { HeaderWriter } from '../../log/headers.ts';
import { RecordBatchBuilder } from '../../log/record-batch-builder.ts';
import { RecordCursor } from '../../log/record-cursor.ts';
import { scanAll } from '../../log/scan.ts';
import { range } from '../support/basics.ts';
import { startRunning } from '../support/capture.ts';
import { connector, EVENTS, fillUsers, newProject, USER_LOOKUP } from '../support/project.ts';

const SELECT = { events: 'count(*)', total: 'sum(n)', mean: 'avg(n / 7.0::float8)' };
const PARTS = {
  streams: { events: { ...EVENTS.events, maxSkew: '1s' } },
  joins: { enriched: { stream: 'events', lookup: USER_LOOKUP, select: ['*', '100 / n AS share'] } },
  aggregates: {
    totals: { stream: 'events', by: 'userId', select: SELECT },
    windows: { stream: 'events', by: 'userId', window: '1s', grace: '1s', select: SELECT },
    sessions: { stream: 'enriched', by: 'page', window: { gap: '200ms' }, grace: '1s', select: SELECT },
  },
};

const event = (n, at = Date.now()) => ({ n, at, userId: 1 + (n % 5), page: `page ${n % 3}` });
const stagesOf = ({ checks }) =>
  Object.fromEntries(checks.filter(({ layer }) => layer === 'join').map((check) => [check.name, check]));
const auditStages = async (project) => stagesOf(await project.use((evert) => evert.audit()));
const ALL_EQUAL = Object.fromEntries(
  ['enriched', ...Object.keys(PARTS.aggregates)].map((name) => [name, { status: 'equal' }]),
);

async function newStaged(kind) {
  const project = await newProject(kind, PARTS);
  await fillUsers(project, 1, 4);
  await project.catchUp();
  return project;
}

async function recordsOf(log, topic) {
  const records = [];
  for await (const fetched of scanAll(log, topic)) {
    for (const record = new RecordCursor(fetched); record.next(); ) {
      const [key, value] = [record.key, record.value].map((span) => span && Span.of(Buffer.from(span.view())));
      const { offset, timeMs } = record;
      records.push({
        partition: fetched.partition,
        offset,
        timeMs,
        key,
        value,
        headers: new HeaderWriter().startFrom(record.headers),
      });
    }
  }
  return records;
}

/** Gives a topic other records, as a log would that had lost or damaged some. */
async function rewrite(log, topic, change) {
  const { length: partitions } = await log.ranges(topic);
  const builder = new RecordBatchBuilder(topic, partitions);
  for (const { partition, timeMs, key, value, headers } of change(await recordsOf(log, topic)))
    builder.add(partition, timeMs, key, value, headers);
  await log.deleteTopic(topic);
  await log.ensureTopic(topic, { partitions, stamp: 'writer', cleanup: { kind: 'delete', retentionMs: HOUR_MS } });
  for (const batch of builder.take()) await log.append(batch);
}

test('finds a forged, a missing and a doubled output of a stream join and of an aggregate', async () => {
  const project = await newStaged('embedded');
  const at = await project.moment();
  await project.produce(range(30).map((n) => event(n + 1, at)));
  await project.sql(`UPDATE users SET name = 'later'`);
  await project.catchUp();
  expect(await auditStages(project)).toMatchObject({
    ...ALL_EQUAL,
    enriched: { status: 'equal', rows: 30 },
    totals: { status: 'equal', rows: 5 },
  });

  const log = await project.log();
  const ids = (await project.read('enriched')).map(({ headers }) => headers['evert.id']);
  const joined = await recordsOf(log, project.topic('enriched'));
  // The number of records stays the same, so only the sample can tell.
  await rewrite(log, project.topic('enriched'), ([forged, _, doubled, ...rest]) => [
    { ...forged, value: doubled.value },
    doubled,
    doubled,
    ...rest,
  ]);
  await rewrite(log, project.topic('totals'), (records) => {
    const row = (key) => records.findLast((record) => record.key.text() === key);
    const doubled = Buffer.from(row('3').value.view());
    // The count follows the frame, and the branch and the value of the key.
    doubled[7] *= 2;
    return [{ ...row('1'), value: row('4').value }, { ...row('3'), value: Span.of(doubled) }, row('4'), row('5')];
  });
  const { enriched, totals } = await auditStages(project);
  const kinds = ({ differences }) => Object.fromEntries(differences.map(({ key, kind }) => [key, kind]));
  expect(kinds(enriched)).toEqual({ [ids[0]]: 'different', [ids[1]]: 'missing', [ids[2]]: 'extra' });
  expect(kinds(totals)).toEqual({ 1: 'different', 2: 'missing', 3: 'different' });

  // A record with no id is in no sample, so only the counts can tell.
  await rewrite(log, project.topic('enriched'), () => [...joined, { ...joined[0], headers: undefined }]);
  expect((await auditStages(project)).enriched).toMatchObject({
    status: 'different',
    differences: [],
    note: expect.stringContaining('1 more records are in its output'),
  });
});

test.each(['embedded', 'kafka'])(
  'raises no false alarm under writes, late events, retries and expired input, on %s',
  async (kind) => {
    const project = await newStaged(kind);
    await startRunning(project);
    await project.use(async (evert) => {
      const send = (from, count) =>
        evert.produce(
          'events',
          range(count).map((n) => event(from + n)),
        );
      await send(0, 30);
      // The event 0 divides by zero, and the others come after their windows have closed.
      await evert.produce(
        'events',
        range(6).map((n) => event(n, Date.now() - HOUR_MS)),
      );
      await expect.poll(async () => (await project.status('windows')).counts.late).toBeGreaterThan(0);
      for (const name of ['enriched', 'windows']) await project.json('dead-letters', 'retry', name);

      let isWriting = true;
      const writing = (async () => {
        for (let n = 100; isWriting; n += 3) {
          await send(n, 3);
          await project.sql(`UPDATE users SET name = 'name ${n}' WHERE id = ${1 + (n % 4)}`);
          await pause(50);
        }
      })();
      const during = stagesOf(await evert.audit().finally(() => (isWriting = false)));
      await writing;
      expect(during).toMatchObject(ALL_EQUAL);
      expect(during.enriched.note).toBeUndefined();
      for (const name of ['enriched', 'windows']) expect(during[name].rows, name).toBeGreaterThan(4);

      const log = await project.log();
      const topic = project.topic('events');
      const ends = (await log.ranges(topic)).map(({ end }) => end);
      await send(1000, 30);
      await log.trim(topic, ends);
      const after = stagesOf(await evert.audit());
      expect(after).toMatchObject({ ...ALL_EQUAL, totals: { status: 'equal', rows: 0 } });
      expect(after.enriched.rows).toBe(30);
    });
  },
);

test('reads the changes from while a column had another name as the stages do', async () => {
  const users = { changes: 'edits' };
  const project = await newProject('embedded', {
    connectors: connector({ users }),
    streams: {},
    joins: {
      named: {
        stream: 'edits',
        lookup: { user: { table: 'users', on: 'after.id', fields: ['id'] } },
        select: [{ name: 'after.name' }],
      },
    },
    aggregates: { counted: { stream: 'edits', by: ['after.name'], select: { n: 'count(*)' } } },
  });
  await fillUsers(project, 1, 2);
  await project.catchUp();
  await project.sql(`ALTER TABLE users RENAME name TO title; UPDATE users SET title = 'Al' WHERE id = 1`);
  await project.catchUp('db');
  project.configure({ connectors: connector({ users: { ...users, rename: { title: 'name' } } }) });
  await project.catchUp('db');
  await project.catchUp();
  expect(Object.keys(await project.rows('counted'))).toEqual(['Al']);
  expect(await auditStages(project)).toMatchObject({ named: { status: 'equal' }, counted: { status: 'equal' } });
});
