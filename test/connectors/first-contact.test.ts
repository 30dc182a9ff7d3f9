import { chmodSync, chownSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { startPostgres } from '../../dev/postgres.ts';
import { IS_ROOT } from '../../dev/programs.ts';
import { scratchFolder } from '../support/basics.ts';
import { newCapture, ONLY_CAPTURE } from '../support/capture.ts';
import { newCertificate } from '../support/certificate.ts';
import { newProject } from '../support/project.ts';

test('init writes a config that runs as it is, and says what it left out', async () => {
  const project = await newCapture(`CREATE SCHEMA shop; CREATE TABLE keyless (v int);
    CREATE TABLE users (id int PRIMARY KEY, name text, password_hash text); INSERT INTO users VALUES (1, 'Ada', 'x');
    CREATE TABLE shop."Order \${Lines}" (id int PRIMARY KEY); INSERT INTO shop."Order \${Lines}" VALUES (4)`);
  expect(await project.cli('init')).toMatchObject({ code: 2, stderr: expect.stringContaining('--force') });
  rmSync(project.configFile);
  expect(await project.json('init')).toMatchObject({
    tables: ['users', 'shop_Order___Lines'],
    indexes: ['users'],
    skipped: [{ table: 'public.keyless', reason: expect.stringContaining('has no primary key') }],
  });
  expect(readFileSync(project.configFile, 'utf8')).not.toContain(project.database.url);
  expect(await project.json('check')).toMatchObject({ ok: true });
  expect(await project.cli('run', '--until-caught-up')).toMatchObject({ code: 0 });
  expect(await project.json('search', 'users', 'ada')).toMatchObject({ hits: [{ id: '1', doc: { name: 'Ada' } }] });
  expect(await project.rows('shop_Order___Lines')).toEqual({ 4: { id: 4 } });
});

test('over TLS, the SQL that check prints takes a bare server and role to a running connector', async () => {
  const folder = scratchFolder();
  const { certificate, key } = newCertificate(folder);
  writeFileSync(
    join(folder, 'hba'),
    'host all postgres 127.0.0.1/32 trust\nhostssl all evert 127.0.0.1/32 scram-sha-256',
  );
  chmodSync(folder, 0o755);
  if (IS_ROOT) chownSync(key, 65534, 65534);
  const server = await startPostgres({
    ssl: 'on',
    ssl_cert_file: certificate,
    ssl_key_file: key,
    hba_file: join(folder, 'hba'),
    wal_level: 'replica',
  });
  onTestFinished(server.stop);
  const asOwner = async (sql) => {
    const client = new pg.Client(server.address);
    await client.connect();
    return (await client.query(sql).finally(() => client.end())).rows;
  };
  await asOwner(`CREATE ROLE evert LOGIN PASSWORD 'only-for-this-test'; CREATE SCHEMA app;
    CREATE TABLE app.users (id int PRIMARY KEY, name text, salary int); INSERT INTO app.users VALUES (1, 'Ada', 5);
    ALTER TABLE app.users ENABLE ROW LEVEL SECURITY, REPLICA IDENTITY NOTHING`);
  const plain = server.address.replace('postgres@', 'evert:only-for-this-test@');
  const tables = { users: { from: 'app.users', columns: ['id', 'name'] } };
  const connectors = { db: { postgres: '${DATABASE_URL}', tables } };
  const project = await newProject('embedded', { ...ONLY_CAPTURE, connectors }, { database: { url: plain } });
  const refused = await project.cli('check');
  expect(refused).toMatchObject({ code: 1, stdout: expect.stringContaining('no encryption') });
  expect(refused.stdout + refused.stderr).not.toContain('only-for-this-test');

  project.env.DATABASE_URL = `${plain}?sslmode=verify-full&sslrootcert=${certificate}`;
  const fixes = [];
  const check = () => project.use((evert) => evert.check());
  for (let report = await check(); !report.ok; report = await check()) {
    const statements = report.findings.map(({ sql }) => sql).filter(Boolean);
    expect(
      statements.filter((sql) => !fixes.includes(sql)),
      JSON.stringify(report),
    ).not.toEqual([]);
    for (const sql of statements) await asOwner(sql);
    if (statements.some((sql) => sql.startsWith('ALTER SYSTEM'))) await server.restart();
    fixes.push(...statements);
  }
  expect(fixes.map((sql) => sql.replace(/"evert_\w+".*/, '')).sort()).toEqual([
    'ALTER ROLE evert BYPASSRLS;',
    'ALTER ROLE evert REPLICATION;',
    'ALTER SYSTEM SET wal_level = logical;',
    'ALTER TABLE app.users REPLICA IDENTITY DEFAULT;',
    'CREATE PUBLICATION ',
    'GRANT SELECT ("id", "name") ON app.users TO evert;',
    'GRANT USAGE ON SCHEMA app TO evert;',
  ]);
  expect(await asOwner('TABLE pg_replication_slots')).toEqual([]);
  await project.catchUp();
  await asOwner(`INSERT INTO app.users VALUES (2, 'Bo', 6)`);
  await project.catchUp();
  expect(await project.rows('users')).toEqual({ 1: { id: 1, name: 'Ada' }, 2: { id: 2, name: 'Bo' } });
  expect(await project.json('audit')).toMatchObject({ ok: true, checks: [{ rows: 2 }] });
});

test('the slot is a failover slot where the server has them', async () => {
  const project = await newCapture(undefined, { release: 'newest' });
  await project.catchUp();
  const slots = await project.sql('SELECT failover FROM pg_replication_slots WHERE database = current_database()');
  expect(slots).toEqual([{ failover: true }]);
});
