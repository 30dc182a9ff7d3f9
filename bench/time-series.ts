// One profile's last 90 days, from a time series of enriched views on SQLite.

import { strict as assert } from 'node:assert';
import { readFileSync } from 'node:fs';
import avro from 'avsc';
import { request } from 'undici';
import { DAY_MS, HOUR_MS, isoTime, SECOND_MS } from '../base/time.ts';
import { Generator } from '../examples/linkedin-wvmp/generate.ts';
import { keptTopic } from '../log/log.ts';
import type { IndexListing } from '../pipeline/index-listing.ts';
import { subjectOf } from '../schema/registry.ts';
import { Schema } from '../schema/schema.ts';
import { type Bench, PAGE_VIEW_SCHEMA, type Project } from './bench.ts';
import { Records } from './records.ts';
import { percentile, type Report } from './report.ts';

const PARTITIONS = 8;
const DAYS = 100;
const VIEWS_PER_COMMIT = 100_000;
/** A round asks for this many profiles with ordinary traffic, each once. */
const ASKED = 100;
/** Profile 1 gets one view in 1,000, and profile 2 one in 10,000. */
const POPULAR = new Map([
  [1, 1000],
  [2, 10_000],
]);

const VIEW_SCHEMA = JSON.parse(readFileSync(PAGE_VIEW_SCHEMA, 'utf8'));
const viewerFields = ['name', 'title', 'company'].map((name) => ({ name, type: 'string' }));
const ENRICHED_SCHEMA = {
  ...VIEW_SCHEMA,
  fields: [
    ...VIEW_SCHEMA.fields,
    { name: 'viewer', type: ['null', { type: 'record', name: 'Viewer', fields: viewerFields }] },
  ],
};
const FIELDS = {
  viewedProfileId: 'keyword',
  timestamp: 'time',
  source: 'keyword',
  'viewer.title': 'keyword',
  'viewer.company': 'keyword',
};

const RECENT = `FROM views WHERE viewedProfileId = $1 AND timestamp > now() - interval '90 days'`;
const WEEK = `date_trunc('week', timestamp, 'Europe/Paris')`;
const BY_WEEK = `SELECT ${WEEK} AS week, count(*) ${RECENT} GROUP BY 1`;
const BY_COMPANY = `SELECT viewer.company, count(*) ${RECENT} GROUP BY 1 ORDER BY 2 DESC, 1 NULLS FIRST LIMIT 10`;

interface Seen {
  readonly timestamp: number;
  readonly company: string | null;
}

/** Returns the recent views of the profiles up to `known`. */
async function fill(bench: Bench, project: Project, count: number, known: number): Promise<Seen[][]> {
  const topic = project.topic('views');
  const generator = new Generator(7);
  const profiles = Math.max(2 * known, count / 100);
  await project.deployment.log.ensureTopic(topic, keptTopic(PARTITIONS));
  const schemaId = await project.deployment.registry.register(
    subjectOf(topic),
    new Schema(JSON.stringify(ENRICHED_SCHEMA)),
  );
  const viewers = Array.from({ length: profiles + 1 }, (_, id) => generator.profile(id));
  const writer = await bench.log.writer(topic);
  const type = avro.Type.forSchema(ENRICHED_SCHEMA);
  const nowMs = Date.now();
  const edgeMs = nowMs - 90 * DAY_MS;
  const seen = Array.from({ length: known + 1 }, (): Seen[] => []);
  for (let first = 0; first < count; first += VIEWS_PER_COMMIT) {
    const records = new Records(PARTITIONS, type, schemaId);
    for (let number = first; number < Math.min(count, first + VIEWS_PER_COMMIT); number++) {
      let timestamp = Math.round(nowMs - DAYS * DAY_MS * (1 - number / count));
      // No view lies where the edge of the 90 days moves while we run.
      if (timestamp >= edgeMs && timestamp < edgeMs + 2 * HOUR_MS) timestamp += 2 * HOUR_MS;
      const view = generator.view(profiles, timestamp);
      const [id = view.viewedProfileId] = [...POPULAR].find(([one, every]) => number % every === one) ?? [];
      const viewer = view.viewerId === null ? null : viewers[view.viewerId]!;
      records.add(id, timestamp, { ...view, viewedProfileId: id, viewer });
      if (timestamp > edgeMs) seen[id]?.push({ timestamp, company: viewer?.company ?? null });
    }
    await writer.commit(records.finish().map((batch) => ({ ...batch, topic })));
  }
  writer.close();
  return seen;
}

function countBy<Key>(keys: readonly Key[]): [Key, number][] {
  const counts = new Map<Key, number>();
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  return [...counts];
}

function check(seen: readonly Seen[], weeks: readonly { week: string; count: number }[], companies: unknown): void {
  const weekOf = ({ timestamp }: Seen): string | undefined =>
    weeks.findLast(({ week }) => week <= isoTime(timestamp))?.week;
  assert.deepEqual(
    weeks,
    countBy(seen.map(weekOf)).map(([week, count]) => ({ week, count })),
  );
  const top = countBy(seen.map(({ company }) => company)).sort(
    ([a, x], [b, y]) => y - x || ((a ?? '') < (b ?? '') ? -1 : 1),
  );
  assert.deepEqual(
    companies,
    top.slice(0, 10).map(([company, count]) => ({ company, count })),
  );
}

export async function timeSeries(bench: Bench, report: Report): Promise<void> {
  const count = bench.sized(1e7);
  const project = await bench.project(
    {
      streams: { views: { schema: 'view.avsc', key: 'viewedProfileId', time: 'timestamp', partitions: PARTITIONS } },
      indexes: { views: { from: 'views', fields: FIELDS, timeSeries: { time: 'timestamp' } } },
    },
    {},
    { 'view.avsc': JSON.stringify(ENRICHED_SCHEMA) },
  );
  const seen = await fill(bench, project, count, POPULAR.size + (bench.rounds + 1) * ASKED);
  const subject = project.run('views');
  const [, url] = await subject.printed(/listening on (\S+)\n/);
  const stop = subject.clock();
  for (let tenths = 1; tenths <= 10; tenths++) {
    await subject.until(async () => {
      const { generations } = (await (await fetch(`${url}/v1/indexes/views`)).json()) as IndexListing;
      return (generations[0]?.documents ?? 0) >= (count * tenths) / 10;
    }, 1000);
    bench.logProgress(`time-series: ${10 * tenths}% of the views are written`);
  }
  await subject.printed(/generation 1 is built/);
  report.cost('time-series: the build', [stop(count)]);

  const ask = async (sql: string, id: number): Promise<never[]> => {
    const body = JSON.stringify({ sql, params: [id] });
    const headers = { 'content-type': 'application/json' };
    return (
      (await (await request(`${url}/v1/query`, { method: 'POST', body, headers })).body.json()) as { rows: never[] }
    ).rows;
  };
  /** For each profile, this gives the time that both queries take, one after the other. */
  const time = async (ids: readonly number[]): Promise<number[]> => {
    const times: number[] = [];
    for (const id of ids) {
      const startMs = performance.now();
      const weeks = await ask(BY_WEEK, id);
      const companies = await ask(BY_COMPANY, id);
      times.push(performance.now() - startMs);
      check(seen[id]!, weeks, companies);
    }
    return times;
  };
  const ordinary = (round: number): number[] =>
    Array.from({ length: ASKED }, (_, at) => POPULAR.size + 1 + round * ASKED + at);
  await time(ordinary(0));
  const cases = [ordinary, ...[...POPULAR.keys()].reverse().map((id) => () => Array<number>(20).fill(id))];
  for (const idsOf of cases) {
    const rounds: number[][] = [];
    const clock = subject.clock();
    while (rounds.length < bench.rounds) rounds.push(await time(idsOf(rounds.length + 1)));
    const views = percentile(
      idsOf(1).map((id) => seen[id]!.length),
      50,
    );
    const { perCpuSecond } = clock(rounds.flat().length);
    report.measure(`time-series: a profile with ${views} views, CPU`, 'ms', [SECOND_MS / perCpuSecond]);
    for (const percent of [50, 99])
      report.measure(
        `time-series: a profile with ${views} views, p${percent}`,
        'ms',
        rounds.map((times) => percentile(times, percent)),
      );
  }
  await subject.stop('SIGTERM');
  await project.remove();
}
