import { expect, test } from 'vitest';
import { open } from '../../index.ts';
import { newCapture, tableRows } from '../support/capture.ts';
import { postgresProxy, TERMINATION } from '../support/proxy.ts';

const TABLES = `CREATE TABLE users (id int PRIMARY KEY, name text); INSERT INTO users VALUES (1, 'a'), (2, 'b')`;
/** At these places a library other than pg has the connection: the end of its greeting, the stream, and a COPY. */
const PLACES = /^(Z connect to replicate|. START_REPLICATION|. COPY)/;

test.each([
  ['by Postgres', TERMINATION],
  ['without an error message', Buffer.alloc(0)],
])('a connector goes on when a connection is ended %s as it opens, streams or copies', async (_, ending) => {
  const project = await newCapture(TABLES);
  const ended = new Set();
  let connections = 0;
  const DATABASE_URL = await postgresProxy(project.database.url, () => {
    // The check before a run opens a replication connection too.
    const number = ++connections;
    return (type, statement) => {
      const place = PLACES.exec(`${type} ${statement}`)?.[0];
      if (!place || ended.has(`${place} ${number}`)) return undefined;
      ended.add(`${place} ${number}`);
      return ending;
    };
  });
  // A run is stopped once it has noticed the lost connection, which saves the wait before its retry.
  for (let isDone = false; !isDone; connections = 0) {
    const noticed = new AbortController();
    const logger = (_part, line) => line.endsWith('Trying again.') && noticed.abort();
    const evert = await open(project.configFile, { env: { DATABASE_URL }, logger });
    const failure = await evert.run({ untilCaughtUp: true, signal: noticed.signal }).catch((error) => error);
    await evert.close();
    expect(failure?.code).toBeOneOf([undefined, 'INTERRUPTED', 'DATABASE_UNREACHABLE']);
    isDone = !failure;
  }
  expect([...new Set([...ended].map((place) => place[0]))].sort().join('')).toBe('CHWZcd');
  expect(await project.rows('users')).toEqual(await tableRows(project));
});
