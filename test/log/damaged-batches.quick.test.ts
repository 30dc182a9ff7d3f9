import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import { Span } from '../../base/bytes.ts';
import * as format from '../../log/batch-format.ts';
import { CODECS, DEFLATE, INFLATE, INFLATED_BYTES_MAX } from '../../log/compression.ts';
import { HeaderWriter } from '../../log/headers.ts';
import { committedBatches } from '../../log/kafka/committed-batches.ts';
import { RecordCursor } from '../../log/record-cursor.ts';
import { range, seeded } from '../support/basics.ts';
import { damage, unlessRefused, withoutHanging } from '../support/damage.ts';
import { batchesOf, recordsOf } from '../support/logs.ts';
import { withRecords, ZSTD_SAMPLE, zstdFrame } from '../support/raw-batches.ts';

const require = createRequire(import.meta.url);
const Decoder = require('kafkajs/src/protocol/decoder');
const decodeBatch = require('kafkajs/src/protocol/recordBatch/v0/decoder');

const FROM = { topic: 'topic', partition: 0, offset: 0 };

function randomBatch(random) {
  const text = () => 'abc'[random(3)].repeat(random(random(4) ? 6 : 200));
  const records = range(1 + random(5)).map(() => {
    const headers = new HeaderWriter();
    for (const name of range(random(3))) headers.add(Span.of(`h${name}`), Span.of(text()));
    return { timeMs: random(2 ** 30), key: random(4) ? text() : null, value: random(4) ? text() : null, headers };
  });
  return format.seal(batchesOf('topic', records)[0].bytes);
}

function read(batch) {
  const fetched = { ...FROM, batches: [format.verify(batch, FROM)] };
  for (const cursor = new RecordCursor(fetched); cursor.next(); ) cursor.hashKeysAhead();
  return recordsOf(fetched, 'hex').map(({ offset, key, value }) => ({ offset, key, value }));
}
const tryToRead = (batch) => unlessRefused('LOG_CORRUPT', () => read(batch));

test('damage to what the checksum covers is named, and a fetch that is cut off gives whole batches only', () => {
  const random = seeded(1);
  withoutHanging(() => {
    for (const _ of range(2000)) {
      const batch = randomBatch(random);
      const open = batch.subarray(0, format.MAGIC_AT);
      const covered = batch.subarray(format.MAGIC_AT);
      const damaged = Buffer.concat([open, damage(covered, random)]);
      if (!damaged.equals(batch)) expect(tryToRead(damaged)).toBeUndefined();
      expect(tryToRead(batch.subarray(0, random(batch.length)))).toBeUndefined();
      const records = Buffer.concat([batch, batch.subarray(0, random(batch.length))]);
      const { batches, next } = committedBatches(FROM, { records, aborted: [], stableOffset: 99 });
      expect([batches.length, next]).toEqual([1, read(batch).length]);
    }
  });
});

test('records that were damaged before their checksum was made are refused, or are what kafkajs reads', async () => {
  const random = seeded(2);
  const accepted = [];
  withoutHanging(() => {
    for (const _ of range(6000)) {
      const batch = randomBatch(random);
      const damaged = withRecords(batch, damage(batch.subarray(format.HEADER_BYTES), random));
      const records = tryToRead(damaged);
      if (records) accepted.push([damaged, records]);
    }
  });
  expect(accepted.length).toSatisfy((count) => count > 500 && count < 4000);
  for (const [batch, records] of accepted) {
    const theirs = (await decodeBatch(new Decoder(batch))).records;
    const hex = (bytes) => bytes?.toString('hex') ?? null;
    expect(records).toEqual(
      theirs.map(({ offset, key, value }) => ({ offset: +offset, key: hex(key), value: hex(value) })),
    );
    expect(records.map(({ offset }) => offset)).toEqual(range(format.offsetSpan(batch)));
  }
});

test.each(CODECS.slice(1))('damaged %s is refused, or gives as many records as the batch says', (codec) => {
  const random = seeded(3);
  const [{ bytes: batch }] = batchesOf('topic', ZSTD_SAMPLE.records);
  const deflated = codec === 'zstd' ? ZSTD_SAMPLE.frame : DEFLATE[codec](batch.subarray(format.HEADER_BYTES));
  const sound = read(withRecords(batch, deflated, codec));
  expect(sound).toEqual(read(format.seal(batch)));
  let refusals = 0;
  withoutHanging(() => {
    for (const _ of range(1000)) {
      const records = tryToRead(withRecords(batch, damage(deflated, random), codec));
      if (records) expect(records).toHaveLength(sound.length);
      else refusals++;
    }
  });
  expect(refusals).toBeGreaterThan(500);
});

test.each([
  ['of 1 GiB', 30, 1],
  ['of 128 MiB, for a million empty blocks', 27, 1_000_000],
])('a Zstandard frame that asks for a window %s is refused', (_, windowBits, blocks) => {
  const batch = withRecords(randomBatch(seeded(4)), zstdFrame(windowBits, blocks, 0), 'zstd');
  expect(() => withoutHanging(() => read(batch))).toThrow(/window of \d+ bytes is too large/);
});

test.each(['gzip', 'snappy', 'lz4'])('a %s batch that inflates past the limit is refused', (codec) => {
  const bomb = DEFLATE[codec](Buffer.alloc(INFLATED_BYTES_MAX + 2 ** 20));
  expect(() => INFLATE[codec](bomb)).toThrow(String(INFLATED_BYTES_MAX));
});
