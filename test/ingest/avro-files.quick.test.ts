import { buffer } from 'node:stream/consumers';
import { deflateRaw } from 'node:zlib';
import { crc32 } from '@node-rs/crc32';
import avro from 'avsc';
import { compressSync } from 'snappy';
import { expect, test } from 'vitest';
import { range } from '../support/basics.ts';
import { EXTRA, MILLIS, record, stored, streamOf } from './reading.ts';

const WRITTEN = [
  { name: 'plan', type: 'string' },
  { name: 'n', type: 'int' },
];
const FIELDS = [{ name: 'n', type: 'long' }, { name: 'page', type: 'string', default: 'home' }, EXTRA];
const EVENTS = range(30).map((n) => ({ n: String(n), page: 'home', extra: {} }));

const CODECS = {
  null: (bytes, done) => done(null, bytes),
  deflate: deflateRaw,
  snappy: (bytes, done) => {
    const checksum = Buffer.alloc(4);
    checksum.writeUInt32BE(crc32(bytes));
    done(null, Buffer.concat([compressSync(bytes), checksum]));
  },
  // Node 20 cannot compress with Zstandard, so this is a frame of one segment with one raw block.
  zstandard: (bytes, done) => {
    const block = (bytes.length << 3) | 1;
    done(null, Buffer.concat([Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0x20, bytes.length, block, block >> 8, 0), bytes]));
  },
  xz: (bytes, done) => done(null, bytes),
};

/** avsc writes the file, in several blocks. */
function fileOf(codec = 'null') {
  const encoder = new avro.streams.BlockEncoder(record(WRITTEN, 'Other'), { codec, codecs: CODECS, blockSize: 64 });
  for (const n of range(30)) encoder.write({ plan: `plan ${n}`, n });
  return buffer(encoder.end());
}

test.each(['null', 'deflate', 'snappy', 'zstandard'])(
  "a file in %s is resolved to the stream's schema",
  async (codec) => {
    const file = await fileOf(codec);
    for (const size of [3, file.length]) expect(await stored(streamOf(FIELDS), 'avro', file, size)).toEqual(EVENTS);
  },
);

test("a file's unknown fields are gathered or rejected if the stream says so", async () => {
  const file = await fileOf();
  expect(await stored(streamOf(FIELDS, { unknownFields: { into: 'extra' } }), 'avro', file)).toEqual(
    EVENTS.map((event) => ({ ...event, extra: { plan: `plan ${event.n}` } })),
  );
  expect(await stored(streamOf(FIELDS, { unknownFields: 'reject' }), 'avro', file)).toContain('unknown field "plan"');
});

test("a value that the stream's schema lacks is refused by record and field", async () => {
  const sizes = (symbols) => [{ name: 'size', type: { type: 'enum', name: 'Size', symbols } }];
  const encoder = new avro.streams.BlockEncoder(record(sizes(['S', 'XL'])));
  encoder.write({ size: 'S' });
  const file = await buffer(encoder.end({ size: 'XL' }));
  expect(await stored(streamOf(sizes(['S'])), 'avro', file)).toMatch(/^file, event 2: .*field size/);
});

test('a record with no time gets that of its arrival', async () => {
  const stream = streamOf([...FIELDS, { name: 'at', type: ['null', MILLIS], default: null }], { time: 'at' });
  const startMs = Date.now();
  const [{ at }] = await stored(stream, 'avro', await fileOf());
  expect(Date.parse(at)).toBeGreaterThanOrEqual(startMs);
});

test('a file that cannot be read is refused with the cause', async () => {
  const stream = streamOf(FIELDS);
  const file = await fileOf();
  const changed = (bytes, fromEnd, byte) =>
    Buffer.from(bytes).fill(byte, bytes.length - fromEnd, bytes.length - fromEnd + 1);
  const snappy = await fileOf('snappy');
  expect(await stored(stream, 'avro', await fileOf('xz'))).toMatch(
    /^file: the Avro file's codec "xz" is not supported/,
  );
  expect(await stored(stream, 'avro', '{"n":1}')).toMatch(/^file: this is not an Avro container file/);
  expect(await stored(stream, 'json', file)).toContain('ends in .avro');
  expect(await stored(stream, 'avro', file.subarray(0, 20))).toContain('it ends too soon');
  expect(await stored(stream, 'avro', file.subarray(0, -1))).toContain('it ends too soon');
  expect(await stored(stream, 'avro', changed(file, 1, ~file.at(-1)))).toContain('lacks its sync marker');
  expect(await stored(stream, 'avro', changed(file, 25, 0x7e))).toMatch(/^file, event 30: the record does not follow/);
  expect(await stored(stream, 'avro', changed(snappy, 17, ~snappy.at(-17)))).toContain('checksum is wrong');
  expect(await stored(streamOf([{ name: 'plan', type: 'int' }]), 'avro', file)).toMatch(
    /^file: .*cannot be read.*plan/,
  );
});
