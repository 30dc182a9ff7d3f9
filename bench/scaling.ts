// How our own join behaves as its work or its settings change. There is no peer here.
import { fileURLToPath } from 'node:url';
import { endOffsets } from '../log/offsets.ts';
import type { JoinData, JoinShape } from './join-data.ts';
import { type FeedOptions, JOIN } from './join-feed.ts';
import { HOT_CACHE_BYTES, joinData, ourJoin, ourJoinOnTwoThreads, warmAndTime, withFeed } from './join-runs.ts';
import type { Report } from './report.ts';
import { type Contenders, inRounds } from './rounds.ts';
import type { Stage } from './stage.ts';
import { type Sample, Subject } from './subject.ts';
import { awaitOffsets, storedBytes } from './topics.ts';

const HOT: FeedOptions = { cacheBytes: HOT_CACHE_BYTES };

/** These compare us with ourselves, which takes less work to show. */
function smallData(stage: Stage): JoinData {
  return joinData(stage, { profiles: stage.sized(2e5), views: stage.sized(2e6), warmUpViews: stage.sized(2e5) });
}

async function costs(stage: Stage, report: Report, name: string, contenders: Contenders): Promise<void> {
  for (const [contender, samples] of await inRounds(stage, name, contenders))
    report.cost(`${name}: ${contender}`, samples);
}

export async function growth(stage: Stage, report: Report): Promise<void> {
  const base = { profiles: stage.sized(1e5), views: stage.sized(1e6), warmUpViews: stage.sized(2e5) };
  const cases: Record<string, Partial<JoinShape>> = {
    'base case': {},
    'ten times the events': { views: 10 * base.views },
    'ten times the rows': { profiles: 10 * base.profiles },
    '64 partitions': { partitions: 64 },
  };
  for (const [name, change] of Object.entries(cases)) {
    const data = joinData(stage, { ...base, ...change });
    await costs(stage, report, 'growth', { [name]: () => ourJoin(stage, data, HOT) });
  }
  const data = joinData(stage, { ...base, profiles: stage.sized(1e6), views: 0, warmUpViews: 2000 });
  const updates = (ids: 'one' | 'all'): (() => Promise<Sample>) => {
    const load = data.updates(ids);
    return () =>
      withFeed(stage, data, HOT, async (feed) => {
        const subject = feed.project.run(JOIN);
        await feed.time(subject, data.warmUp, true);
        const { perSecond, perCpuSecond, peakMegabytes } = await feed.time(subject, load, true);
        await subject.stop('SIGTERM');
        const share = data.shape.profiles / load.count;
        return { perSecond: perSecond * share, perCpuSecond: perCpuSecond * share, peakMegabytes };
      });
  };
  await costs(stage, report, 'updates', { 'every row once': updates('all') });
  await costs(stage, report, 'updates', { 'one row as often': updates('one') });
}

export function workers(stage: Stage, report: Report): Promise<void> {
  const data = smallData(stage);
  return costs(stage, report, 'workers', {
    one: () => ourJoin(stage, data, HOT),
    two: () => ourJoinOnTwoThreads(stage, data, HOT),
  });
}

export function floor(stage: Stage, report: Report): Promise<void> {
  const data = smallData(stage);
  const copy = (): Promise<Sample> =>
    withFeed(stage, data, HOT, async (feed) => {
      const [from, to] = [feed.project.topic('views'), feed.project.topic(JOIN)];
      const script = fileURLToPath(new URL('copy.ts', import.meta.url));
      const subject = new Subject(process.execPath, [...process.execArgv, script, stage.kafka.address, from, to]);
      await subject.said(/copying/);
      const offsets = await endOffsets(stage.log, to);
      await feed.commit(data.timed.views, [], 0);
      const stop = subject.clock();
      await awaitOffsets(stage.log, subject, to, offsets, data.timed.count);
      const sample = stop(data.timed.count);
      await subject.stop();
      return sample;
    });
  return costs(stage, report, 'floor', { 'a copy with no join': copy });
}

/** The join is stopped while the load arrives, and starts again with its table on disk and nothing in its cache. */
export function catchUp(stage: Stage, report: Report): Promise<void> {
  const data = smallData(stage);
  const { warmUp, timed } = data;
  const run = (): Promise<Sample> =>
    withFeed(stage, data, HOT, async (feed) => {
      const first = feed.project.run(JOIN);
      await feed.time(first, warmUp, true).finally(() => first.stop('SIGTERM'));
      const from = await endOffsets(stage.log, feed.project.topic(JOIN));
      await feed.commit(timed.views, timed.edits, timed.endMs);
      const subject = feed.project.run(JOIN);
      const stop = subject.clock();
      await awaitOffsets(stage.log, subject, feed.project.topic(JOIN), from, timed.count);
      const sample = stop(timed.count);
      await feed.check(timed, from, true).finally(() => subject.stop('SIGTERM'));
      return sample;
    });
  return costs(stage, report, 'catch-up', { 'from the start of the process': run });
}

export async function compression(stage: Stage, report: Report): Promise<void> {
  const data = smallData(stage);
  for (const codec of ['none', 'lz4']) {
    const sizes: number[] = [];
    const run = (): Promise<Sample> =>
      withFeed(stage, data, { ...HOT, compression: codec }, async (feed) => {
        const sample = await warmAndTime(feed, data, feed.project.run(JOIN));
        sizes.push((await storedBytes(stage.log, feed.project.topic(JOIN))) / (data.warmUp.count + data.timed.count));
        return sample;
      });
    await costs(stage, report, 'compression', { [codec]: run });
    report.measure(`compression: ${codec}, on the broker`, 'bytes each', sizes);
  }
}

/** From the kill of one of two workers until views of every partition have been joined again. */
export async function failover(stage: Stage, report: Report): Promise<void> {
  const data = joinData(stage, { keys: 'uniform', views: 2000, warmUpViews: 2000 });
  const time = (standbys: number): Promise<number> =>
    withFeed(stage, data, { ...HOT, standbys, startsEmpty: true }, async (feed) => {
      const [survivor, victim] = [feed.project.run(JOIN), feed.project.run(JOIN)];
      for (const subject of [survivor, victim]) await subject.said(/runs tasks (\d+, ){3}\d+ of 8/);
      await feed.commit([], data.snapshot, data.snapshotMs + 1);
      await feed.time(survivor, data.warmUp, true);
      const startMs = performance.now();
      await victim.stop();
      await feed.time(survivor, data.timed, true);
      const seconds = (performance.now() - startMs) / 1000;
      await survivor.stop('SIGTERM');
      return seconds;
    });
  for (const standbys of [0, 1]) {
    const seconds: number[] = [];
    while (seconds.length < stage.rounds) seconds.push(await time(standbys));
    report.measure(`failover: with ${standbys === 0 ? 'no' : 'a'} standby`, 's', seconds);
  }
}
