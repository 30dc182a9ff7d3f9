import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { ClassicLevel } from 'classic-level';
import { globSync } from 'tinyglobby';
import { expect, onTestFinished, test } from 'vitest';
import { Span } from '../../base/bytes.ts';
import { openDatabase } from '../../base/sqlite.ts';
import { pause } from '../../base/time.ts';
import { QUICK_FAILOVER, startBrokers } from '../../dev/kafka.ts';
import { postgresProgram, startPostgres } from '../../dev/postgres.ts';
import { partitionFor } from '../../log/partitioner.ts';
import { unique } from '../support/basics.ts';
import { connect, keepWriting, ONLY_CAPTURE, RELEASES, startRunning, upsertOrDelete } from '../support/capture.ts';
import { batchesOf, readAll } from '../support/logs.ts';
import { connector, newProject } from '../support/project.ts';

const PEOPLE = { people: { from: 'users', fields: { name: 'text' } } };

async function newAudited(kind, parts = {}) {
  const project = await newProject(kind, { indexes: PEOPLE, ...parts });
  await project.sql(`INSERT INTO users SELECT n, 'name ' || n FROM generate_series(1, 2000) n`);
  await project.catchUp();
  return project;
}

async function audit(project, options) {
  const { ok, checks } = await project.use((evert) => evert.audit(options));
  const found = checks.flatMap(({ layer, differences }) =>
    differences.map(({ key, kind }) => `${layer} ${key} ${kind}`),
  );
  return { ok, found: found.sort(), statuses: checks.map(({ layer, status }) => `${layer} ${status}`), checks };
}

const ALL_EQUAL = { ok: true, found: [], statuses: ['topic equal', 'table equal', 'index equal'] };

/** Key 1 gets the row of key 2, key 3 a tombstone, and key 9999 a row. */
async function forgeRecords(project) {
  const [log, topic] = [await project.log(), project.topic('users')];
  const value = Buffer.from(
    (await readAll(log, topic, undefined, 'latin1')).find(({ key }) => key === '2').value,
    'latin1',
  );
  const records = Object.entries({ 1: value, 3: null, 9999: value }).map(([key, value]) => {
    return { key, value, partition: partitionFor(Span.of(key), 4) };
  });
  await (await log.writer(unique('forger'))).commit(batchesOf(topic, records));
}

test('finds and repairs records forged in the topic', async () => {
  const project = await newAudited('embedded');
  expect(await audit(project)).toMatchObject({
    ...ALL_EQUAL,
    checks: [{ rows: 2000 }, { rows: 2000 }, { rows: 2000 }],
  });
  await forgeRecords(project);
  await project.catchUp();
  const found = ['topic 1 different', 'topic 3 missing', 'topic 9999 extra'];
  expect(await audit(project)).toMatchObject({ ok: false, found });
  expect(await project.cli('audit')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('topic users: key "9999" is extra'),
  });
  expect(await audit(project, { repair: true })).toMatchObject({ ok: true, found });
  await project.catchUp();
  expect(await audit(project)).toMatchObject(ALL_EQUAL);
  expect((await project.search('people', 'name 2')).hits.map(({ id }) => id)).toEqual(['2']);
});

test('finds and repairs rows forged in LevelDB and in an index, beside a running process', async () => {
  const project = await newAudited('embedded');
  const inState = (pattern) =>
    globSync(pattern, {
      cwd: join(project.folder, '.evert/state'),
      onlyFiles: false,
      expandDirectories: false,
      absolute: true,
    })[0];
  const level = new ClassicLevel(inState(`*.join.*/worker-*/user/${partitionFor(Span.of('5'), 4)}`), {
    valueEncoding: 'buffer',
  });
  const stored = await level.get('n5');
  await level.put('n5', stored.fill('6', stored.length - 1));
  await level.close();
  const index = openDatabase(inState('*.index.*/*.sqlite'));
  index.exec(`UPDATE documents SET json = '["forged"]' WHERE id = '7'`);
  index.close();

  const found = ['index 7 different', 'table 5 different'];
  expect(await audit(project)).toMatchObject({ ok: false, found });
  await startRunning(project);
  expect(await audit(project)).toMatchObject({ ok: false, found });
  expect(await audit(project, { repair: true })).toMatchObject({ ok: true, found });
  await expect.poll(() => audit(project)).toMatchObject(ALL_EQUAL);
  expect((await project.search('people', 'name 7')).hits).toEqual([{ id: '7', doc: { name: 'name 7' } }]);
});

test('raises no false alarm while writes go on', async () => {
  const project = await newAudited('kafka');
  await startRunning(project);
  const stop = keepWriting(project, upsertOrDelete(300));
  expect([await audit(project), await audit(project, { rate: 2000 })]).toMatchObject([ALL_EQUAL, ALL_EQUAL]);
  expect(await stop()).toBeGreaterThan(300);
});

test('a run audits on a schedule, and exports what it found', async () => {
  const project = await newAudited('embedded', { audit: { every: '1s' } });
  const running = await startRunning(project);
  const differing = async () =>
    /^evert_audit_differing_keys\{layer="topic",name="users"\} (\d+)/m.exec(
      await (await fetch(`${await running.url()}/metrics`)).text(),
    )?.[1];
  await expect.poll(differing).toBe('0');
  await forgeRecords(project);
  await expect.poll(differing).toBe('3');
  await running.kill('SIGTERM');
  project.configure({ audit: { every: '1s', repair: true } });
  await expect.poll((await startRunning(project)).stderr).toMatch(/have been repaired[\s\S]*no differences/);
});

test.each(RELEASES)(
  "pgbench's tables pass while the connector is killed and both servers restart, on the %s Postgres",
  {
    timeout: 300_000,
  },
  async (release) => {
    const [postgres, [broker]] = await Promise.all([
      startPostgres({}, release),
      release === 'usual' ? startBrokers({ settings: QUICK_FAILOVER }) : [],
    ]);
    onTestFinished(() => Promise.all([postgres.stop(), broker?.stop()]));
    const pgbench = (...args) => promisify(execFile)(postgresProgram('pgbench', release), [...args, postgres.address]);
    await pgbench('--initialize', '--quiet');
    const tables = { pgbench_accounts: {}, pgbench_tellers: {}, pgbench_branches: {} };
    const parts = {
      ...ONLY_CAPTURE,
      connectors: connector(tables),
      ...(broker && { log: { kafka: { brokers: broker.address } } }),
    };
    const project = await newProject('embedded', parts, { database: { url: postgres.address } });

    let isBusy = true;
    const load = (async () => {
      while (isBusy) await pgbench('--client=3', '--time=2', '--rate=500', '--no-vacuum').catch(() => pause(100));
    })();
    let running = project.spawn(['run']);
    const streams = (times) =>
      expect.poll(() => running.stderr().split('streaming from slot').length).toBeGreaterThan(times);
    const kill = async () => {
      await running.kill();
      running = project.spawn(['run']);
      await streams(1);
    };
    try {
      await streams(1).then(kill);
      await postgres.restart().then(() => streams(2));
      await broker?.restart();
      expect(await audit(project)).toMatchObject({ ok: true, checks: [{ rows: 100_000 }, { rows: 10 }, { rows: 1 }] });
      await kill().then(() => pause(1000));
    } finally {
      isBusy = false;
      await load;
    }
    expect(await audit(project)).toMatchObject({ ok: true, statuses: ['topic equal', 'topic equal', 'topic equal'] });
    const {
      rows: [{ moves, sum }],
    } = await (await connect(project)).query('SELECT count(*)::int AS moves, sum(delta)::int FROM pgbench_history');
    expect(moves).toBeGreaterThan(500);
    expect(Object.values(await project.rows('pgbench_accounts')).reduce((total, row) => total + row.abalance, 0)).toBe(
      sum,
    );
  },
);
