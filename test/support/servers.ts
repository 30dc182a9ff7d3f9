// The addresses of the servers that the tests share. Each server starts when a test first asks for it.
import { once } from 'node:events';
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { inject } from 'vitest';

const addresses = new Map();

async function askHost(path) {
  const [response] = await once(get(`${inject('serverHost')}/${path}`, { agent: false }), 'response');
  const body = await text(response);
  if (response.statusCode !== 200) throw new Error(body);
  return body;
}

async function addressOf(title, path) {
  if (inject('tier') === 'quick')
    throw new Error(
      `A quick test cannot use ${title}. Move this test from its *.quick.test.ts file to a *.test.ts file.`,
    );
  if (!addresses.has(path)) addresses.set(path, askHost(path));
  return addresses.get(path);
}

export const kafkaBrokers = async () => (await addressOf('Kafka', 'kafka')).split(',');

export const openSearchUrl = () => addressOf('OpenSearch', 'opensearch');

/**
 * Each worker has its own Postgres, since one worker's long transaction or log volume would show in another's slots.
 */
export const postgresUrl = (release = 'usual') =>
  addressOf('Postgres', `postgres/${release}/${process.env.VITEST_POOL_ID}`);
