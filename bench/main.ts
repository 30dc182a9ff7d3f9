import { parseArgs } from 'node:util';
import { explain } from '../base/errors.ts';
import { suggest } from '../base/nearest.ts';
import { Bench } from './bench.ts';
import { capture, snapshot } from './capture.ts';
import { ingest } from './ingest.ts';
import { joinTable } from './join-table.ts';
import { joinCold, joinHot, lookup, restore } from './joins.ts';
import { idle, latency } from './live.ts';
import { manyTables } from './many-tables.ts';
import { rebuild, rebuildGrowth } from './rebuild.ts';
import { Report } from './report.ts';
import { catchUp, compression, failover, floor, growth, workers } from './scaling.ts';
import { subscribers } from './subscribers.ts';
import { timeSeries } from './time-series.ts';

type Benchmarks = Record<string, (bench: Bench, report: Report) => Promise<void>>;

const AGAINST_PEERS: Benchmarks = {
  'join-hot': joinHot,
  lookup,
  'join-cold': joinCold,
  'join-table': joinTable,
  restore,
  rebuild,
  snapshot,
  capture,
};
const OURS_ALONE: Benchmarks = {
  floor,
  workers,
  'catch-up': catchUp,
  compression,
  growth,
  'rebuild-growth': rebuildGrowth,
  ingest,
  'time-series': timeSeries,
  subscribers,
  failover,
  latency,
  idle,
  'many-tables': manyTables,
};
const ALL = { ...AGAINST_PEERS, ...OURS_ALONE };
const QUICK = { scale: 0.1, rounds: 1 };
const FULL = { scale: 1, rounds: 3 };

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: {
      json: { type: 'boolean' },
      quick: { type: 'boolean' },
      only: { type: 'string', multiple: true },
      rounds: { type: 'string' },
    },
  });
  const names = values.only ?? Object.keys(values.quick ? AGAINST_PEERS : ALL);
  const unknown = names.find((name) => !Object.hasOwn(ALL, name));
  if (unknown) throw new Error(`there is no benchmark "${unknown}". ${suggest(unknown, Object.keys(ALL))}`);
  if (!/^[1-9]\d*$/.test(values.rounds ?? '1')) throw new Error('--rounds takes a whole number above 0');
  const { scale, rounds } = values.quick ? QUICK : FULL;

  const bench = await Bench.open(scale, Number(values.rounds ?? rounds));
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => bench.close().finally(() => process.exit(1)));
  const report = new Report();
  try {
    for (const name of names) await ALL[name]!(bench, report);
  } finally {
    console.log(values.json ? JSON.stringify(report) : String(report));
    await bench.close();
  }
}

await main().catch((error: unknown) => {
  console.error(`bench: ${explain(error)}`);
  process.exit(1);
});
