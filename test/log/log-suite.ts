import { describe, expect, test } from 'vitest';
import { Span } from '../../base/bytes.ts';
import { DAY_MS, HOUR_MS } from '../../base/time.ts';
import { HeaderWriter, NO_HEADERS } from '../../log/headers.ts';
import { endOffsets } from '../../log/offsets.ts';
import { jsonBatch } from '../../log/record-batch-builder.ts';
import { Broker } from '../simulation/broker.ts';
import { SimulatedLog } from '../simulation/simulated-log.ts';
import { range, scratchFolder, seeded, unique } from '../support/basics.ts';
import {
  batchesOf,
  hastenCompaction,
  KEEP,
  newTopic,
  openTestLog,
  readAll,
  recordsOf,
  valuesIn,
} from '../support/logs.ts';

const never = new AbortController().signal;

/** Each kind of log must pass these tests, and so must the simulation's. */
export function describeLog(kind) {
  describe(`the ${kind} log`, () => {
    async function setUp(settings) {
      const folder = scratchFolder();
      const broker = new Broker();
      const another = async () => (kind === 'simulated' ? new SimulatedLog(broker) : openTestLog(kind, { folder }));
      const log = await another();
      const topic = await newTopic(log, settings);
      const id = unique('writer');
      const writer = await log.writer(id);
      const write = (...records) => writer.commit(batchesOf(topic, records));
      return { log, topic, id, writer, write, another };
    }

    /** Compacts or expires until the keys are as expected. A filler record lets a broker end its segment. */
    async function cleanUntil({ log, topic, write }, expected) {
      if (kind === 'kafka') await hastenCompaction(topic);
      const remaining = async () => {
        await write({ key: 'filler', value: '' });
        await log.maintain(never);
        return (await readAll(log, topic))
          .filter(({ key }) => key !== 'filler')
          .map(({ key, value }) => `${key}=${value}`);
      };
      await expect.poll(remaining).toEqual(expected);
    }

    test('returns keys, values, times and headers as written, in order', async () => {
      const { log, topic, write } = await setUp({ partitions: 3 });
      const random = seeded(1);
      const text = () => [null, '', 'é', 'x'.repeat(random(300))][random(4)];
      const written = range(3000).map((index) => ({
        partition: random(3),
        timeMs: Date.now() - random(400 * DAY_MS),
        key: text(),
        value: text(),
        headers: range(random(3)).map((number) => [`h${number}`, `${index}`]),
      }));
      const encoded = (list) =>
        list.reduce(
          (to, [name, value]) => to.add(Span.of(name), Span.of(value)),
          new HeaderWriter().startFrom(NO_HEADERS),
        );
      await write(...written.map((record) => ({ ...record, headers: encoded(record.headers) })));

      const read = (await readAll(log, topic)).map(({ offset, ...record }) => record);
      expect(read).toEqual(written.toSorted((a, b) => a.partition - b.partition));
    });

    test('takes a transaction of many batches, and a record larger than a fetch', async () => {
      const { log, topic, write } = await setUp();
      const values = [...range(50).map((index) => `${index}`.padEnd(100_000, '.')), 'y'.repeat(3_000_000), 'last'];
      await write(...values.map((value) => ({ value })));
      expect(await valuesIn(log, topic)).toEqual(values);
      expect(() => write({ value: 'z'.repeat(9 * 2 ** 20) })).toThrow(/over the limit/);
    });

    test('starts in the middle of a batch', async () => {
      const { log, topic, write } = await setUp();
      await write({ value: 'a' }, { value: 'b' }, { value: 'c' });
      expect(await valuesIn(log, topic, [2])).toEqual(['c']);
    });

    test('gives the closing batch the offsets at which the others ended', async () => {
      const { log, topic, writer, write } = await setUp({ partitions: 2 });
      const cuts = await newTopic(log);
      await write({ partition: 1, value: 'before' });
      const closing = { topic: cuts, partition: 0, build: (ends) => jsonBatch(cuts, 'cut', ends).bytes };
      await writer.commit(
        batchesOf(topic, [
          { partition: 1, value: 'a' },
          { partition: 1, value: 'b' },
        ]),
        closing,
      );

      const last = (await readAll(log, topic)).at(-1);
      expect(JSON.parse((await valuesIn(log, cuts))[0])).toEqual([{ topic, partition: 1, offset: last.offset + 1 }]);
    });

    test('shows nothing of a transaction that failed halfway', async () => {
      const { log, topic, id, writer } = await setUp();
      const build = () => {
        throw new Error('crash');
      };
      await expect(
        writer.commit(batchesOf(topic, [{ value: 'lost' }]), { topic, partition: 0, build }),
      ).rejects.toThrow('crash');
      await (await log.writer(id)).commit(batchesOf(topic, [{ value: 'kept' }]));
      expect(await valuesIn(log, topic)).toEqual(['kept']);
    });

    test('fences a writer once another takes its id', async () => {
      const { log, topic, id, write, another } = await setUp();
      await write({ value: 'first' });
      const successor = await (await another()).writer(id);
      await expect(write({ value: 'zombie' })).rejects.toMatchObject({ code: 'FENCED' });
      await successor.commit(batchesOf(topic, [{ value: 'second' }]));
      expect(await valuesIn(log, topic)).toEqual(['first', 'second']);
    });

    test("wakes a waiting reader for another client's commit", async () => {
      const { topic, write, another } = await setUp();
      const waiting = (await another()).reader().fetch([{ topic, partition: 0, offset: 0 }], 10_000);
      await write({ value: 'news' });
      expect((await waiting).flatMap((fetched) => recordsOf(fetched))).toMatchObject([{ value: 'news' }]);
    });

    test('stamps arrival where the topic asks for it', async () => {
      const { log, topic, write } = await setUp({ stamp: 'arrival' });
      const beforeMs = Date.now();
      await write({ timeMs: 5, value: 'a' });
      const [{ timeMs }] = await readAll(log, topic);
      expect(timeMs).toBeGreaterThanOrEqual(beforeMs);
      expect(timeMs).toBeLessThanOrEqual(Date.now());
    });

    test('appends outside a transaction', async () => {
      const { log, topic } = await setUp();
      await log.append(batchesOf(topic, [{ value: 'plain' }])[0]);
      expect(await valuesIn(log, topic)).toEqual(['plain']);
    });

    test('knows a missing topic, and refuses another partition count', async () => {
      const { log, topic } = await setUp({ partitions: 2 });
      expect(await log.ranges(unique('none'))).toBeUndefined();
      await log.ensureTopic(topic, { partitions: 2, stamp: 'writer', cleanup: KEEP });
      await expect(log.ensureTopic(topic, { partitions: 3, stamp: 'writer', cleanup: KEEP })).rejects.toThrow(
        /has 2 partitions/,
      );
    });

    test('says when wanted records are gone, and refuses an offset beyond the end', async () => {
      const { log, topic, write } = await setUp();
      await write({ value: 'a' }, { value: 'b' }, { value: 'c' });
      await log.trim(topic, [2]);
      const fetchFrom = (offset) => log.reader().fetch([{ topic, partition: 0, offset }], 0);
      expect(await fetchFrom(0)).toMatchObject([{ expired: true, next: 2 }]);
      expect(await valuesIn(log, topic)).toEqual(['c']);
      await expect(fetchFrom(1000)).rejects.toMatchObject({ code: 'TOPIC_MISMATCH' });
    });

    test('expires records past their retention', async () => {
      const { log, topic } = await setUp({ cleanup: { kind: 'delete', retentionMs: HOUR_MS } });
      await log.append(batchesOf(topic, [{ timeMs: Date.now() - 2 * HOUR_MS, value: 'old' }])[0]);
      await log.maintain(never);
      await expect.poll(() => log.ranges(topic)).toEqual([{ start: 1, end: 1 }]);
      await log.append(batchesOf(topic, [{ value: 'new' }])[0]);
      await log.maintain(never);
      expect(await valuesIn(log, topic)).toEqual(['new']);
    });

    test('compacts to the newest record of each key, and a reader gets past the gaps', async () => {
      const context = await setUp({ cleanup: { kind: 'compact', lagMs: 0, tombstoneMs: 0 } });
      const { log, topic, write } = context;
      await write({ key: 'stays', value: '0' }, ...range(99).map((index) => ({ key: 'a', value: `${index}` })));
      await write({ key: 'a', value: 'whole batch goes' }, { key: 'b', value: '1' });
      await write({ key: 'a', value: 'last' }, { key: 'b', value: null });
      await cleanUntil(context, ['stays=0', 'a=last']);
      // Offset 50 is gone, as is the end of its batch.
      expect((await valuesIn(log, topic, [50]))[0]).toBe('last');
      expect((await endOffsets(log, topic))[0]).toBeGreaterThan(104);
    });

    test('keeps a version until its successor is older than the lag', async () => {
      const context = await setUp({ cleanup: { kind: 'compact', lagMs: HOUR_MS, tombstoneMs: DAY_MS } });
      const { log, topic } = context;
      if (kind === 'kafka') await hastenCompaction(topic);
      const append = (hoursAgo, key, value) =>
        log.append(batchesOf(topic, [{ timeMs: Date.now() - hoursAgo * HOUR_MS, key, value }])[0]);
      await append(5, 'a', 'superseded long ago');
      await append(4, 'a', 'superseded just now');
      await append(3, 'b', null);
      await append(0, 'a', 'newest');
      await cleanUntil(context, ['a=superseded just now', 'b=null', 'a=newest']);
    });
  });
}
