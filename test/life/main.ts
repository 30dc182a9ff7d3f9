// Lives many seeds of a deployment's life, some at a time. Every fourth seed uses Kafka.
import { parseArgs } from 'node:util';
import pLimit from 'p-limit';
import { startKafka } from '../../dev/kafka.ts';
import { startOpenSearch } from '../../dev/opensearch.ts';
import { range } from '../support/basics.ts';
import { live, logOf } from './life.ts';

const { values } = parseArgs({
  options: {
    seeds: { type: 'string', default: '1-100' },
    events: { type: 'string', default: '3' },
    parallel: { type: 'string', default: '3' },
    only: { type: 'string', multiple: true },
  },
});
const seeds = values.seeds.split(',').flatMap((item) => {
  const [first, last = first] = item.split('-').map(Number);
  return range(last - first + 1).map((offset) => first + offset);
});
if (seeds.length === 0 || !(values.events > 0) || !(values.parallel > 0)) {
  console.error('usage: npm run life -- [--seeds 1-100,205] [--events 3] [--parallel 3] [--only "part of a name"]');
  process.exit(2);
}

const started = seeds.some((seed) => logOf(seed) === 'kafka')
  ? await Promise.all([startKafka(), startOpenSearch()])
  : [];
const servers = () => ({ broker: started[0].address, openSearch: started[1].address });

async function passes(seed) {
  const say = (line) => console.log(`${new Date().toISOString().slice(11, 19)} seed ${seed}: ${line}`);
  try {
    await live(seed, { servers, eventCount: Number(values.events), only: values.only, say });
    say('ok');
    return true;
  } catch (error) {
    say(`FAILED ${error.message}`);
    return false;
  }
}

const results = await pLimit(Number(values.parallel)).map(seeds, passes);
const failed = seeds.filter((_, at) => !results[at]);
console.log(`${seeds.length - failed.length} of ${seeds.length} seeds have passed. Failed: ${failed.join() || 'none'}`);
await Promise.all(started.map((server) => server.stop()));
process.exit(failed.length > 0 ? 1 : 0);
