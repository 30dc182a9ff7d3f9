import { readFileSync, rmSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { expectTopicToEqualTable, newCapture, RELEASES, refusal, tableRows } from '../support/capture.ts';
import { connector } from '../support/project.ts';
import { FREQUENT_CATALOG_CHECKS, tune } from '../support/tuning.ts';

const failureOf = (project) =>
  project.catchUp().then(
    () => undefined,
    (error) => error,
  );

describe.each(RELEASES)('on the %s Postgres', (release) => {
  test('a unique index is the key once it is the replica identity, and each refusal gives the SQL for that', async () => {
    const project = await newCapture(
      `CREATE TABLE users ("A" int NOT NULL, "B" text, v int); CREATE UNIQUE INDEX "AB" ON users ("B", "A") INCLUDE (v);
       CREATE UNIQUE INDEX ON users ("A") WHERE v = 9; INSERT INTO users VALUES (1, 'x'), (2, 'x'), (3, 'y')`,
      { release },
    );
    const expectRows = async () => {
      await project.catchUp();
      const rows = await project.sql('TABLE users');
      expect(await project.rows('users')).toEqual(
        Object.fromEntries(rows.map((row) => [JSON.stringify([row.B, `${row.A}`]), row])),
      );
    };
    const nullable = await failureOf(project);
    expect(nullable).toMatchObject(refusal('TABLE_UNSUPPORTED', 'index "AB" allows nulls in "B"'));
    await project.sql(nullable.sql);
    await expectRows();
    await project.sql(
      `UPDATE users SET "A" = 7 WHERE "A" = 1; DELETE FROM users WHERE "A" = 2; UPDATE users SET v = 1`,
    );
    await expectRows();

    await project.sql('ALTER TABLE users REPLICA IDENTITY FULL');
    const full = await failureOf(project);
    expect(full).toMatchObject(refusal('TABLE_UNSUPPORTED', 'index "AB" is not its replica identity'));
    await project.sql(`DELETE FROM users WHERE "A" = 3; ${full.sql}`);
    await expectRows();
    expect(await project.use((evert) => evert.audit())).toMatchObject({ ok: true, checks: [{ status: 'equal' }] });
  });
});

test('a partitioned table with only a unique index is refused, since its new partitions could not be updated', async () => {
  const project = await newCapture(`CREATE TABLE users (id int NOT NULL CONSTRAINT one UNIQUE) PARTITION BY LIST (id);
    ALTER TABLE users REPLICA IDENTITY USING INDEX one`);
  expect(await failureOf(project)).toMatchObject(refusal('TABLE_UNSUPPORTED', 'a new partition would not inherit one'));
});

test('a parent of INHERITS children is refused by name, or warned of if it is captured already', async () => {
  tune(FREQUENT_CATALOG_CHECKS);
  const child = 'CREATE TABLE child () INHERITS (users); INSERT INTO child VALUES (2), (2), (3)';
  const project = await newCapture(`CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (1); ${child}`);
  expect(await failureOf(project)).toMatchObject(refusal('TABLE_UNSUPPORTED', 'not captured with it: public.child'));
  expect(await project.sql('TABLE pg_publication')).toEqual([]);

  await project.sql('DROP TABLE child');
  await project.catchUp();
  const warning = expect.stringContaining('has children by INHERITS');
  const stop = new AbortController();
  project.lines.length = 0;
  const running = project.use((evert) => evert.run({ signal: stop.signal }));
  await expect.poll(() => project.lines).toContainEqual(expect.stringContaining('streaming from slot'));
  await project.sql(child);
  await expect.poll(() => project.lines).toContainEqual(warning);
  stop.abort();
  await running;
  expect(await project.json('check')).toMatchObject({ ok: true, findings: [{ warning }] });
  expect(await project.use((evert) => evert.audit())).toMatchObject({
    ok: false,
    checks: [{ differing: 2, note: warning }],
  });

  project.configure({ connectors: connector({ users: { partitions: 4, from: 'ONLY users' } }) });
  project.lines.length = 0;
  expect(await project.use((evert) => evert.audit())).toMatchObject({ ok: true });
  expect(project.lines).not.toContainEqual(warning);
  expect(await project.rows('users')).toEqual(await tableRows(project, 'ONLY users'));
});

describe('a generated column', () => {
  const table = (
    name,
  ) => `CREATE TABLE ${name} (id int PRIMARY KEY, v int, twice int GENERATED ALWAYS AS (v * 2) STORED);
    INSERT INTO ${name} VALUES (1, 1)`;

  test('is captured on Postgres 18 where columns names it, and nowhere else', async () => {
    const project = await newCapture(`${table('users')}; ${table('others')}`, { release: 'newest' });
    const capture = (users) => project.configure({ connectors: connector({ users, others: {} }) });
    capture({});
    await expectTopicToEqualTable(project, 'users', 'id, v');
    await project.sql('INSERT INTO users VALUES (2, 2)');
    capture({ columns: ['twice'] });
    await expectTopicToEqualTable(project, 'users', 'id, twice');
    await project.sql(
      `ALTER TABLE users REPLICA IDENTITY FULL; UPDATE users SET v = 5 WHERE id = 1; UPDATE others SET v = 5`,
    );
    await expectTopicToEqualTable(project, 'users', 'id, twice');
    await expectTopicToEqualTable(project, 'others', 'id, v');

    await project.sql('ALTER TABLE users REPLICA IDENTITY DEFAULT, ADD thrice int GENERATED ALWAYS AS (v * 3) VIRTUAL');
    capture({ columns: ['thrice'] });
    expect((await failureOf(project)).message).toContain('does not send the virtual generated column "thrice"');
  });

  test('gets the reason on an older Postgres', async () => {
    const project = await newCapture(table('users'), { users: { columns: ['twice'] } });
    expect((await failureOf(project)).message).toContain('generated column "twice" before version 18');
  });

  test('that is not captured gets the reason where an index names it', async () => {
    const project = await newCapture(table('users'));
    project.configure({ indexes: { found: { from: 'users', fields: { twice: 'number' } } } });
    expect((await failureOf(project)).message).toContain(
      '"twice" of users is a generated column, which is not captured',
    );
  });
});

test('columns in any script go by their own names in init, exclude and messages', async () => {
  const project =
    await newCapture(`CREATE TABLE users (id int PRIMARY KEY, "имя" text, "пароль" int, "année" int, m money);
    INSERT INTO users VALUES (1, 'Ада', 1, 2)`);
  project.configure({ connectors: connector({ users: { exclude: ['пароль', 'année'.normalize('NFD'), 'm'] } }) });
  await project.catchUp();
  expect(Object.values((await project.rows('users'))[1])).toEqual([1, 'Ада']);
  await project.sql('ALTER TABLE users ADD "город" int DEFAULT 1');
  await project.catchUp();
  expect(project.lines).toContainEqual(expect.stringContaining('has new values in город'));

  rmSync(project.configFile);
  await project.json('init');
  expect(readFileSync(project.configFile, 'utf8')).toContain('имя: text');
  await project.catchUp();
  expect(await project.json('search', 'users', 'ада')).toMatchObject({ hits: [{ id: '1' }] });
});

test('a key that is too late for Avro is named', async () => {
  const project = await newCapture(
    `CREATE TABLE users (id timestamp PRIMARY KEY); INSERT INTO users VALUES ('294276-12-31')`,
  );
  expect(await failureOf(project)).toMatchObject(refusal('TABLE_UNSUPPORTED', 'id of row "294276-12-31 00:00:00"'));
});
