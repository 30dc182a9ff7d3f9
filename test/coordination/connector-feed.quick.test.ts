import { expect, test } from 'vitest';
import { ConnectorFeed } from '../../coordination/connector-feed.ts';
import { CutRecords } from '../../coordination/cut-records.ts';
import { PROGRESS_SETTINGS, ProgressFeed } from '../../coordination/progress.ts';
import { endOffsets } from '../../log/offsets.ts';
import { range, seeded } from '../support/basics.ts';
import { batchesOf, newTopic, openTestLog, readAll } from '../support/logs.ts';
import { tune } from '../support/tuning.ts';

const NEVER = new AbortController().signal;

/** A connector's progress topic. `cuts` has every cut that was committed, by its `timeMs`. */
async function newHistory(tableCount) {
  const log = await openTestLog('embedded');
  // With no time for tombstones, the second compaction that meets one removes it.
  const topic = await newTopic(log, { cleanup: { ...PROGRESS_SETTINGS.cleanup, tombstoneMs: 0 } });
  const writer = await log.writer('owner');
  const cuts = [];
  let records = new CutRecords(topic, 2, undefined);
  let tables = Object.fromEntries(range(tableCount).map((number) => [`t${number}`, { offsets: [0] }]));
  const history = {
    log,
    topic,
    cuts,
    end: async () => (await endOffsets(log, topic))[0],
    /** An entry that is undefined removes its table. */
    async commit(changes) {
      if (changes) tables = Object.fromEntries(Object.entries({ ...tables, ...changes }).filter(([, entry]) => entry));
      const cut = { captureId: 'one', lsn: '0/1', timeMs: cuts.length, tables };
      cuts.push(cut);
      const build = () => records.batchOf({ version: 1, writtenAtMs: 0, owner: 'owner', state: 'running', cut });
      await writer.commit([], { topic, partition: 0, build });
    },
    async restart(format) {
      records = new CutRecords(topic, format, await new ConnectorFeed(topic).refresh(log));
    },
    async step(random) {
      if (random(15) === 0) await history.restart(random(4) === 0 ? 1 : 2);
      const entry = random(12) === 0 ? undefined : { offsets: [cuts.length] };
      await history.commit(random(3) === 0 ? undefined : { [`t${random(tableCount)}`]: entry });
    },
  };
  return history;
}

/** Gives a feed some records as one fetch. */
function deliver(feed, records) {
  const batches = records.map(({ key, value, offset }) => {
    const [{ bytes }] = batchesOf(feed.topic, [{ key, value }]);
    bytes.writeBigInt64BE(BigInt(offset));
    return bytes;
  });
  feed.accept({ topic: feed.topic, partition: 0, offset: 0, batches, next: records.at(-1).offset + 1 });
}

test('a reader has only cuts that were committed, whatever is compacted and wherever it starts and stops', async () => {
  tune({ cutRoundBytes: 4000 });
  const history = await newHistory(5);
  const random = seeded(1);
  for (const _ of range(150)) await history.step(random);
  await history.restart(2);
  await history.commit();
  const all = await readAll(history.log, history.topic);
  const newest = new Map(all.map(({ key, offset }) => [key, offset]));
  const seen = { whole: 0, passedOver: 0 };
  for (const _ of range(60)) {
    const removedShare = random(10);
    const mayGo = ({ key, value, offset }) => value === null || offset < newest.get(key);
    const left = all.filter((record) => !mayGo(record) || random(10) >= removedShare);
    const feed = new ConnectorFeed(history.topic);
    let timeMs = 0;
    // The second start lies before the first, as when a reader looks further back.
    for (const start of [random(left.length), 0]) {
      for (let at = start, count = 0; at < left.length; at += count) {
        count = 1 + random(6);
        deliver(feed, left.slice(at, at + count));
        seen[feed.lacksFrom === undefined ? 'whole' : 'passedOver']++;
        if (!feed.latest) continue;
        expect(feed.latest.cut.timeMs).toBeGreaterThanOrEqual(timeMs);
        timeMs = feed.latest.cut.timeMs;
        expect(feed.latest.cut).toEqual(history.cuts[timeMs]);
      }
    }
    expect(feed.latest.cut).toEqual(history.cuts.at(-1));
  }
  expect(Math.min(seen.whole, seen.passedOver)).toBeGreaterThan(150);
});

test("a new reader, one that comes back, and one that watches all get the newest cut under the log's cleaner", async () => {
  tune({ cutRoundBytes: 8000 });
  const history = await newHistory(30);
  const { log, topic, cuts } = history;
  const random = seeded(2);
  const returning = new ConnectorFeed(topic);
  for (const _ of range(25)) {
    for (const _ of range(random(30))) await history.step(random);
    const from = await history.end();
    await history.step(random);
    for (const _ of range(random(3))) await log.maintain(NEVER);
    expect((await new ConnectorFeed(topic).refresh(log)).cut).toEqual(cuts.at(-1));
    expect((await returning.refresh(log, { settled: true })).cut).toEqual(cuts.at(-1));
    const watch = new ConnectorFeed(topic).watch(log, NEVER, from);
    expect((await watch.next()).value.cut).toEqual(cuts.at(-1));
    await watch.return();
  }
  expect((await readAll(log, topic)).length).toBeLessThan((await history.end()) / 4);
});

test('a heartbeat is one record, a change is two, and a removed table gets a tombstone', async () => {
  const history = await newHistory(1000);
  const feed = new ConnectorFeed(history.topic);
  const written = async (changes) => {
    const from = await history.end();
    await history.commit(changes);
    return readAll(history.log, history.topic, [from]);
  };
  expect(await written()).toHaveLength(1001);
  const { tables } = (await feed.refresh(history.log)).cut;
  const [head, ...more] = await written({ t7: { offsets: [0] } });
  expect([head.key, more]).toEqual(['cut', []]);
  expect(head.value.length).toBeLessThan(250);
  expect((await feed.refresh(history.log)).cut.tables).toBe(tables);
  expect((await written({ t7: { offsets: [1] } })).map(({ key }) => key)).toEqual(['table t7', 'cut']);
  await history.restart(2);
  expect((await written({ t8: undefined })).filter(({ value }) => value === null)).toMatchObject([{ key: 'table t8' }]);
});

test('a new reader reads only the end of a long history that nothing has compacted', async () => {
  tune({ cutRoundBytes: 1 });
  const history = await newHistory(40);
  const { log, topic } = history;
  const reader = log.reader;
  let lowest = Infinity;
  log.reader = () => {
    const { fetch, close } = reader.call(log);
    const noting = (positions, waitMs) => {
      lowest = Math.min(lowest, positions[0].offset);
      return fetch(positions, waitMs);
    };
    return { fetch: noting, close };
  };
  for (const _ of range(20)) {
    for (const _ of range(37)) await history.commit();
    lowest = Infinity;
    expect((await new ConnectorFeed(topic).refresh(log)).cut).toEqual(history.cuts.at(-1));
    expect((await history.end()) - lowest).toBeLessThanOrEqual(256);
  }
  expect(await history.end()).toBeGreaterThan(1000);
});

test('a reader of format 1 refuses format 2 by name, and reads on once the connector has gone back', async () => {
  const history = await newHistory(3);
  const read = () => new ProgressFeed(history.topic).refresh(history.log);
  await history.commit();
  await expect(read()).rejects.toMatchObject({ code: 'NEWER_FORMAT' });
  await history.restart(1);
  await history.commit();
  await history.log.maintain(NEVER);
  expect((await read()).cut).toEqual(history.cuts.at(-1));
});

test('a topic that has lost an entry is refused, and not taken for one with no cut', async () => {
  const history = await newHistory(3);
  await history.commit();
  await history.commit();
  await history.log.trim(history.topic, [4]);
  await expect(new ConnectorFeed(history.topic).refresh(history.log)).rejects.toMatchObject({
    code: 'TOPIC_MISMATCH',
    message: expect.stringContaining('has lost records'),
  });
});
