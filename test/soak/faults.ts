import { readFileSync } from 'node:fs';
import { MINUTE_MS, pause } from '../../base/time.ts';
import { SHARED_INDEX } from './deployment.ts';

/** This outlasts a worker's session, an owner's lease and the time-out of a request to Kafka. */
const FREEZE_MS = 16_000;
const DOWN_MS = 3000;

async function fillDisk({ cramped }) {
  const { exits } = cramped;
  const logged = readFileSync(cramped.logFile).length;
  const timesSaid = () =>
    readFileSync(cramped.logFile).subarray(logged).toString().split('the disk is full').length - 1;
  const endMs = Date.now() + 2 * MINUTE_MS;
  await cramped.disk.keepFullUntil(() => timesSaid() >= 1 || Date.now() > endMs);
  if (timesSaid() === 0) throw new Error(`${cramped.name} did not say that its disk was full`);
  // A process may end for want of room, if it says so and comes back.
  await cramped.restart('SIGKILL');
  cramped.exits = exits;
}

async function replaceIndex({ steady }) {
  for (const step of ['rebuild', 'cutover', 'drop']) await steady.json('index', step, SHARED_INDEX);
}

/** The order matters, since the connector and the index leave the steady machine only when it freezes. */
export const FAULTS = {
  'freeze the steady worker': ({ steady }) => steady.freeze(FREEZE_MS),
  'kill the two other workers': ({ cramped, spare }) =>
    Promise.all([cramped, spare].map((one) => one.restart('SIGKILL'))),
  "fill a worker's disk": fillDisk,
  'kill Postgres': ({ postgres }) => postgres.restart(() => pause(DOWN_MS)),
  'kill the broker': ({ kafka }) => kafka.restart(() => pause(DOWN_MS)),
  'kill OpenSearch': ({ opensearch }) => opensearch.restart(() => pause(DOWN_MS)),
  'freeze Postgres': ({ postgres }) => postgres.freeze(FREEZE_MS),
  'freeze the broker': ({ kafka }) => kafka.freeze(FREEZE_MS),
  'freeze OpenSearch': ({ opensearch }) => opensearch.freeze(FREEZE_MS),
  'kill a worker and delete its data': ({ spare }) => spare.restart('SIGKILL', { losingData: true }),
  'freeze another worker': ({ spare }) => spare.freeze(FREEZE_MS),
  'rebuild an index and cut over': replaceIndex,
};
