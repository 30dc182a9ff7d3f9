import { once } from 'node:events';
import { createServer, connect as dial } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { pause } from '../../base/time.ts';
import { Database } from '../../connectors/protocol/database.ts';
import { connect, newCapture, tableRows } from '../support/capture.ts';
import { fillUsers, NO_DATABASE, newProject } from '../support/project.ts';
import { kafkaProxy } from '../support/proxy.ts';
import { kafkaBrokers } from '../support/servers.ts';
import { tune } from '../support/tuning.ts';
import { postEvent, QUICK_RETRIES, stateOf } from './support.ts';

const TABLES = 'CREATE TABLE users (id bigint PRIMARY KEY, name text)';
const SILENCE_MS = 1500;

/** A relay to Postgres. A connection that it has muted passes nothing on, not even that the other side has closed. */
async function mutingProxy(url) {
  const { hostname, port } = new URL(url);
  const links = [];
  const proxy = {
    mutesNew: false,
    mute(isChosen = () => true) {
      for (const link of links) link.isMuted ||= isChosen(link);
    },
  };
  const server = createServer({ allowHalfOpen: true }, (client) => {
    const link = { sockets: [client, dial(Number(port), hostname)], isMuted: proxy.mutesNew, isStream: false };
    links.push(link);
    client.on('data', (chunk) => {
      link.isStream ||= chunk.includes('START_REPLICATION');
    });
    for (const [from, to] of [link.sockets, link.sockets.toReversed()]) {
      from.setNoDelay(true).on('error', () => undefined);
      from.on('data', (chunk) => link.isMuted || to.write(chunk));
      from.on('end', () => link.isMuted || to.end()).on('close', () => link.isMuted || to.end());
    }
  });
  await once(server.listen(0, hostname), 'listening');
  onTestFinished(() => {
    for (const socket of links.flatMap(({ sockets }) => sockets)) socket.destroy();
    server.close();
  });
  return Object.assign(proxy, { url: Object.assign(new URL(url), { port: server.address().port }).href });
}

const backends = (project, where) =>
  project.sql(
    `SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'evert' AND ${where}`,
  );

test('capture names a silent Postgres, and reconnects though its old walsender holds the slot', async () => {
  tune({ ...QUICK_RETRIES, postgresSilenceMs: SILENCE_MS });
  const project = await newCapture(TABLES);
  await project.sql(`ALTER DATABASE ${new URL(project.database.url).pathname.slice(1)} SET wal_sender_timeout = 0`);
  const proxy = await mutingProxy(project.database.url);
  const running = project.spawn(['run', 'db'], { env: { DATABASE_URL: proxy.url } });
  const expectRowToArrive = async (id) => {
    await fillUsers(project, id, id);
    await expect.poll(() => project.rows('users')).toEqual(await tableRows(project));
    await expect.poll(() => stateOf(project, 'db')).toBe('running');
  };
  await expect.poll(running.stderr).toContain('streaming from slot');
  await expectRowToArrive(1);

  proxy.mute(({ isStream }) => isStream);
  await expectRowToArrive(2);
  expect(running.stderr()).toContain('could not stream changes on Postgres: it has not answered');

  proxy.mutesNew = true;
  proxy.mute();
  const named = { state: 'retrying', note: expect.stringContaining('it has not answered') };
  await expect.poll(() => project.status('db')).toMatchObject(named);
  proxy.mutesNew = false;
  proxy.mute();
  await expectRowToArrive(3);
});

test('a slot that is slow to make is waited for, and a stop meanwhile leaves no backend behind', async () => {
  tune({ postgresSilenceMs: SILENCE_MS });
  const project = await newCapture(TABLES);
  await (await connect(project)).query('BEGIN; SELECT txid_current()');
  const running = project.spawn(['run', 'db']);
  const creating = () => backends(project, `query LIKE '%pg_create_logical_replication_slot%'`);
  await expect.poll(creating).toHaveLength(1);
  const before = await creating();
  // Meanwhile a query of the test's own says nothing for as long.
  const sleep = (database) => database.query('sleep', `SELECT pg_sleep(${(2 * SILENCE_MS) / 1000})`);
  await Promise.all([Database.use(project.database.url, {}, sleep), pause(2 * SILENCE_MS)]);
  expect(await creating()).toEqual(before);
  expect(await running.kill('SIGTERM')).toMatchObject({ code: 0 });
  await expect.poll(() => backends(project, 'true')).toEqual([]);
  expect(await project.sql('SELECT 1 FROM pg_replication_slots WHERE database = current_database()')).toEqual([]);
});

test('the server starts while Kafka is down, and takes events once it is back', async () => {
  tune({ kafkaRetryForMs: 500 });
  const proxy = await kafkaProxy((await kafkaBrokers())[0]);
  const parts = { log: { kafka: { brokers: [proxy.address] } }, connectors: {}, joins: {} };
  const project = await newProject('kafka', parts, NO_DATABASE);
  proxy.cut();
  const running = project.spawn(['run']);
  const url = await running.url();
  expect((await fetch(`${url}/v1/health`)).status).toBe(200);
  expect(await (await postEvent(url, 1)).json()).toMatchObject({ error: { code: 'LOG_UNREACHABLE' } });
  proxy.isCut = false;
  await expect.poll(running.stderr).toContain('events: works again');
  await expect.poll(async () => (await postEvent(url, 2)).status).toBe(200);
});
