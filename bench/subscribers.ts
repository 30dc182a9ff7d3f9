// A thousand sockets on one process, while views come in.

import { strict as assert } from 'node:assert';
import { once } from 'node:events';
import WebSocket from 'ws';
import { pause, SECOND_MS } from '../base/time.ts';
import { Generator } from '../examples/linkedin-wvmp/generate.ts';
import { Producer } from '../pipeline/produce.ts';
import { type Bench, PAGE_VIEW_SCHEMA } from './bench.ts';
import { percentile, type Report } from './report.ts';

const VIEWS_PER_SECOND = 1000;
const SEND_EVERY_MS = 20;
const EARLIER_VIEWS = 100_000;
const FIELDS = { viewedProfileId: 'keyword', timestamp: 'time', source: 'keyword' };

const sqlFor = (condition: string): string =>
  `SELECT source, count(*) FROM views WHERE ${condition} timestamp > now() - interval '1 hour' GROUP BY 1 ORDER BY 2 DESC`;

/** It knows when each view that its query counts was made, and notes how old the oldest in each change is. */
class Client {
  counted = -1;
  private rows: { count: number }[] = [];

  constructor(
    readonly socket: WebSocket,
    readonly madeAtMs: readonly number[],
    delays: number[],
  ) {
    socket.on('message', (data) => {
      const { error, rows = this.rows, edits = [] } = JSON.parse(String(data));
      assert.equal(error, undefined);
      for (const { at, remove, insert } of edits) rows.splice(at, remove, ...insert);
      if (this.counted >= 0) delays.push(Date.now() - madeAtMs[this.counted]!);
      this.rows = rows;
      this.counted = this.rows.reduce((sum, { count }) => sum + count, 0);
    });
  }
}

async function measure(bench: Bench, report: Report, isShared: boolean): Promise<void> {
  const profiles = bench.sized(1000);
  const project = await bench.project({
    streams: { views: { schema: PAGE_VIEW_SCHEMA, key: 'viewedProfileId', time: 'timestamp' } },
    indexes: { views: { from: 'views', fields: FIELDS, timeSeries: { time: 'timestamp' } } },
  });
  const subject = project.run();
  const [, url = ''] = await subject.printed(/listening on (\S+)\n/);
  const producer = new Producer(project.deployment);
  const generator = new Generator(3);
  const earlier = Array.from({ length: bench.sized(EARLIER_VIEWS) }, (_, at) =>
    generator.view(profiles, Date.now() - 7200 * SECOND_MS - at * SECOND_MS),
  );
  await producer.events('views', earlier);

  // The times of each profile's views are at its id, and those of all views are at 0.
  const madeAtMs = Array.from({ length: profiles + 1 }, (): number[] => []);
  const clients: Client[] = [];
  const delays: number[] = [];
  for (let id = 1; id <= profiles; id++) {
    const socket = new WebSocket(`${url.replace('http', 'ws')}/v1/subscribe`);
    clients.push(new Client(socket, madeAtMs[isShared ? 0 : id]!, delays));
    await once(socket, 'open');
    const query = isShared ? { sql: sqlFor('') } : { sql: sqlFor('viewedProfileId = $1 AND'), params: [id] };
    socket.send(JSON.stringify({ type: 'subscribe', id, ...query }));
  }
  const awaitAllCounted = (): Promise<void> =>
    subject.until(() => clients.every((one) => one.counted === one.madeAtMs.length));
  const round = async (): Promise<{ delays: number[]; cpuPercent: number }> => {
    await awaitAllCounted();
    const count = Math.max(3, bench.sized(10)) * VIEWS_PER_SECOND;
    const stop = subject.clock();
    const startMs = Date.now();
    for (let sent = 0; sent < count; await pause(SEND_EVERY_MS)) {
      const due = Math.min(count, Math.round(((Date.now() - startMs) / SECOND_MS) * VIEWS_PER_SECOND));
      const views = Array.from({ length: due - sent }, () => generator.view(profiles, Date.now()));
      for (const { viewedProfileId, timestamp } of views)
        for (const id of [0, viewedProfileId]) madeAtMs[id]!.push(timestamp);
      sent += await producer.events('views', views);
    }
    const { perSecond, perCpuSecond } = stop(1);
    await awaitAllCounted();
    return { delays: delays.splice(0), cpuPercent: (100 * perSecond) / perCpuSecond };
  };
  await round();
  const rounds: Awaited<ReturnType<typeof round>>[] = [];
  while (rounds.length < bench.rounds) rounds.push(await round());

  const name = `subscribers: ${isShared ? 'one query' : 'a query each'}`;
  for (const percent of [50, 99])
    report.measure(
      `${name}, p${percent}`,
      'ms',
      rounds.map((one) => percentile(one.delays, percent)),
    );
  report.measure(
    `${name}, CPU`,
    '% of a core',
    rounds.map(({ cpuPercent }) => cpuPercent),
  );
  report.measure(`${name}, memory`, 'MB', [subject.peakMegabytes]);
  for (const { socket } of clients) socket.terminate();
  producer.close();
  await subject.stop('SIGTERM');
  await project.remove();
}

export async function subscribers(bench: Bench, report: Report): Promise<void> {
  for (const isShared of [true, false]) await measure(bench, report, isShared);
}
