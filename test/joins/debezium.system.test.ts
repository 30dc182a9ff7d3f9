// Debezium itself, in Kafka Connect with the JSON converter, writes a table of the common types. Postgres judges the
// rows that a join gets from its topics.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { Subject } from '../../bench/subject.ts';
import { classPathOf, java, QUICK_JVM, SMALL_JVM, writeProperties } from '../../dev/java.ts';
import { freePort } from '../../dev/server-process.ts';
import { KEEP, readAll } from '../support/logs.ts';
import { newProject } from '../support/project.ts';
import { kafkaBrokers } from '../support/servers.ts';

const POM = fileURLToPath(new URL('../../bench/debezium/pom.xml', import.meta.url));
const logical = (type, logicalType) => ({ type, logicalType });
const list = (items) => ({ type: 'array', items: ['null', items] });
const LOCAL = logical('long', 'local-timestamp-micros');
const INSTANT = logical('long', 'timestamp-micros');
const DATE = logical('int', 'date');
const NOISE = `FROM generate_series(1, 1500) n)`;

/** Each column's type in Postgres, the Avro type that it is read as, and its value. */
const COLUMNS = {
  flag: ['boolean', 'boolean', 'true'],
  small: ['smallint', 'int', '-32768'],
  big: ['bigint', 'long', '9223372036854775807'],
  single: ['real', 'float', '0.1'],
  wide: ['float8', 'double', '0.30000000000000004'],
  price: ['numeric(9, 2)', { ...logical('bytes', 'decimal'), precision: 12, scale: 4 }, '-19.99'],
  total: ['numeric', 'string', '12345678901234567890.123456789'],
  code: ['char(4)', 'string', `'é'`],
  day: ['date', DATE, `'1969-07-20'`],
  last_day: ['date', DATE, `'infinity'`],
  first_day: ['date', DATE, `'-infinity'`],
  clock: ['time', 'string', `'23:59:59.000001'`],
  short_clock: ['time(3)', 'string', `'01:02:03.5'`],
  zoned_clock: ['timetz', 'string', `'01:02:03+00'`],
  seen: ['timestamp', LOCAL, `'2026-03-14 01:02:03.456789'`],
  short_seen: ['timestamp(3)', LOCAL, `'1950-03-14 01:02:03.456'`],
  never: ['timestamp', LOCAL, `'infinity'`],
  short_never: ['timestamp(3)', LOCAL, `'-infinity'`],
  paid: ['timestamptz', INSTANT, `'2026-03-14 01:02:03.456789+05:30'`],
  unpaid: ['timestamptz', INSTANT, `'-infinity'`],
  token: ['uuid', logical('string', 'uuid'), 'gen_random_uuid()'],
  mood: ['mood', 'string', `'sad'`],
  address: ['inet', 'string', `'192.0.2.1/24'`],
  span: ['int4range', 'string', `'[1,5)'`],
  prices: ['numeric(9, 2)[]', list('string'), `'{1.50,NULL}'`],
  // These are too large for a row, so an update that leaves them alone has placeholders.
  body: ['text', 'string', `(SELECT string_agg(md5(n::text), '') ${NOISE}`],
  picture: ['bytea', 'bytes', `(SELECT decode(string_agg(md5(n::text), ''), 'hex') ${NOISE}`],
  document: ['jsonb', 'string', `(SELECT jsonb_agg(md5(n::text)) ${NOISE}`],
  words: ['text[]', list('string'), `(SELECT array_agg(md5(n::text)) ${NOISE}`],
  numbers: ['int[]', list('int'), `(SELECT array_agg(hashint4(n)) ${NOISE}`],
  tokens: ['uuid[]', list('string'), `(SELECT array_agg(md5(n::text)::uuid) ${NOISE}`],
};

/** The first connector has Debezium's defaults, which skip truncates. Both of the others have them. */
const CONNECTORS = {
  defaults: {},
  strings: { 'skipped.operations': 'none', 'decimal.handling.mode': 'string', 'time.precision.mode': 'isostring' },
  micros: {
    'skipped.operations': 'none',
    'time.precision.mode': 'microseconds',
    'value.converter.decimal.format': 'NUMERIC',
  },
};

async function startConnect(project) {
  const { hostname, port, username, pathname } = new URL(project.database.url);
  const converter = 'org.apache.kafka.connect.json.JsonConverter';
  const worker = writeProperties(join(project.folder, 'worker.properties'), {
    'bootstrap.servers': (await kafkaBrokers()).join(),
    listeners: `http://127.0.0.1:${await freePort()}`,
    'plugin.discovery': 'service_load',
    'offset.storage.file.filename': join(project.folder, 'offsets'),
    'key.converter': converter,
    'value.converter': converter,
  });
  const connectors = Object.entries(CONNECTORS).map(([name, settings]) =>
    writeProperties(join(project.folder, `${name}.properties`), {
      name,
      'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
      'database.hostname': hostname,
      'database.port': port,
      'database.user': username,
      'database.dbname': pathname.slice(1),
      'plugin.name': 'pgoutput',
      'slot.name': `${pathname.slice(1)}_${name}`,
      'topic.prefix': project.topic(name),
      'value.converter': converter,
      ...settings,
    }),
  );
  const options = [
    ...SMALL_JVM,
    ...QUICK_JVM,
    '-Dorg.slf4j.simpleLogger.defaultLogLevel=error',
    '-cp',
    classPathOf(POM),
  ];
  const connect = new Subject(java(), [
    ...options,
    'org.apache.kafka.connect.cli.ConnectStandalone',
    worker,
    ...connectors,
  ]);
  onTestFinished(() => connect.stop());
  return connect;
}

test("a join gets Postgres's own rows from the topics of the real Debezium", async () => {
  const names = Object.keys(CONNECTORS);
  const columns = Object.entries(COLUMNS);
  const tables = `
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TABLE things (id int PRIMARY KEY, ${columns.map(([name, [type]]) => `${name} ${type}`).join()});
    CREATE PUBLICATION dbz_publication FOR ALL TABLES`;
  const project = await newProject('kafka', { connectors: {} }, { tables });
  const topicOf = (name) => project.topic(`${name}.public.things`);
  const table = { external: true, format: 'json', envelope: 'debezium', schema: 'thing.avsc', key: 'id' };
  const fields = columns.map(([name, [, type]]) => ({ name, type: ['null', type] }));
  project.write('thing.avsc', { type: 'record', name: 'Thing', fields: [{ name: 'id', type: 'int' }, ...fields] });
  const lookup = Object.fromEntries(
    names.map((name) => [name, { table: name, on: 'userId', fields: ['id', ...Object.keys(COLUMNS)] }]),
  );
  project.configure({
    tables: Object.fromEntries(names.map((name) => [name, { ...table, topic: topicOf(name) }])),
    joins: { enriched: { stream: 'events', lookup } },
  });
  const log = await project.log();
  for (const name of names) await log.ensureTopic(topicOf(name), { partitions: 3, stamp: 'writer', cleanup: KEEP });

  const insert = (ids) =>
    project.sql(
      `INSERT INTO things SELECT id, ${columns.map(([, [, , value]]) => value).join()} FROM unnest(ARRAY[${ids}]) id`,
    );
  await insert([1, 2, 3]);
  const connect = await startConnect(project);
  const untilWritten = (name, count) =>
    connect.until(async () => (await readAll(log, topicOf(name))).length >= count, 250);

  /** Postgres reads each joined row back, and so spells it as it spells its own. */
  const ids = [1, 2, 3, 4, 5, 6];
  const expectRowsOf = async (checked) => {
    await project.produce(ids.map((id) => ({ n: id, userId: id, at: Date.now() })));
    await project.catchUp();
    const newest = new Map((await project.read('enriched')).map(({ value }) => [value.n, value]));
    for (const name of checked) {
      const rows = ids
        .flatMap((id) => newest.get(id)[name] ?? [])
        .map((row) => ({
          ...row,
          document: JSON.parse(row.document),
          picture: row.picture && `\\x${Buffer.from(row.picture, 'base64').toString('hex')}`,
        }));
      const spelled = (from) =>
        `SELECT t.id, c.key, CASE WHEN length(c.value) > 99 THEN md5(c.value) ELSE c.value END FROM ${from} t, json_each_text(to_json(t)) c ORDER BY 1, 2`;
      const got = await project.sql(spelled('jsonb_populate_recordset(NULL::things, $1)'), [JSON.stringify(rows)]);
      expect.soft(got, name).toEqual(await project.sql(spelled('things')));
    }
  };

  for (const name of names) await untilWritten(name, 3);
  await insert([4, 5]);
  await project.sql(
    `INSERT INTO things (id) VALUES (6); UPDATE things SET small = id WHERE id IN (1, 4); DELETE FROM things WHERE id = 2`,
  );
  for (const name of names) await untilWritten(name, 10);
  const written = JSON.stringify(await readAll(log, topicOf('defaults')));
  expect(written).toContain('__debezium_unavailable_value');
  await expectRowsOf(names);

  await project.sql('TRUNCATE things');
  await insert([2, 4]);
  const truncated = names.filter((name) => name !== 'defaults');
  for (const name of truncated) await untilWritten(name, 13);
  await expectRowsOf(truncated);
});
