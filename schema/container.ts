// Writes and reads Avro container files of records that are already encoded. avsc's own streams need decoded values.
import { randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { deflateRaw, inflateRaw } from 'node:zlib';
import { crc32 } from '@node-rs/crc32';
import { ByteWriter, Span } from '../base/bytes.ts';
import { EvertError, messageOf } from '../base/errors.ts';
import { INFLATE, INFLATED_BYTES_MAX } from '../log/compression.ts';

const MAGIC = 'Obj\x01';
const SYNC_BYTES = 16;
const BLOCK_BYTES = 2 ** 18;
const CHECKSUM_BYTES = 4;

export type Metadata = Readonly<Record<string, string>>;

export function takeSized(rest: Span, length = rest.takeVarint()): Span {
  rest.start += length;
  return new Span().point(rest.buffer, rest.start - length, rest.start);
}

export class ContainerWriter {
  /** Append one record here, and then call `endRecord`. */
  readonly records = new ByteWriter();
  private readonly blocks: { readonly start: number; end: number; count: number }[] = [];

  constructor(private readonly metadata: Metadata) {}

  endRecord(): void {
    const last = this.blocks.at(-1);
    const { end } = this.records;
    if (last && last.end - last.start < BLOCK_BYTES) {
      last.end = end;
      last.count++;
    } else this.blocks.push({ start: last?.end ?? 0, end, count: 1 });
  }

  async finish(): Promise<Buffer> {
    const out = new ByteWriter();
    const sync = Span.of(randomBytes(SYNC_BYTES));
    const entries = Object.entries({ ...this.metadata, 'avro.codec': 'deflate' });
    out.latin1(MAGIC).varint(entries.length);
    for (const text of entries.flat()) out.sized(Span.of(text));
    out.varint(0).span(sync);
    for (const { start, end, count } of this.blocks) {
      const packed = await promisify(deflateRaw)(this.records.buffer.subarray(start, end), { level: 4 });
      out.varint(count).sized(Span.of(packed)).span(sync);
    }
    return out.view();
  }
}

export interface Block {
  readonly count: number;
  /** The records lie end to end. */
  readonly records: Span;
}

type Inflate = (packed: Buffer) => Buffer | Promise<Buffer>;

/** Avro follows a Snappy block with the checksum of what it inflates to. */
function inflateSnappy(packed: Buffer): Buffer {
  const records = Buffer.concat(INFLATE.snappy(packed.subarray(0, -CHECKSUM_BYTES)));
  if (crc32(records) !== packed.readUInt32BE(packed.length - CHECKSUM_BYTES)) throw new Error('its checksum is wrong');
  return records;
}

const CODECS = new Map<string, Inflate>([
  ['null', (packed) => packed],
  [
    'deflate',
    (packed) => promisify(inflateRaw)(packed, { chunkSize: BLOCK_BYTES, maxOutputLength: INFLATED_BYTES_MAX }),
  ],
  ['snappy', inflateSnappy],
  ['zstandard', (packed) => Buffer.concat(INFLATE.zstd(packed))],
]);

export function isContainer(start: Buffer): boolean {
  return start.toString('latin1', 0, MAGIC.length) === MAGIC;
}

function damaged(cause: string): EvertError {
  return new EvertError('BAD_INPUT', `the Avro file is damaged: ${cause}`, 'Copy or write it again.');
}

/** Takes a length and that many bytes. Gives undefined if they are not all there yet. */
function takeIfWhole(rest: Span): Span | undefined {
  const length = rest.takeVarint();
  if (rest.length < 0) return undefined;
  if (!(length >= 0)) throw damaged('a length in it is negative');
  return length <= rest.length ? takeSized(rest, length) : undefined;
}

/** Gives undefined if the bytes end within the metadata, which is an Avro map. */
function takeMetadata(rest: Span): Metadata | undefined {
  const entries: [string, string][] = [];
  for (let count = rest.takeVarint(); count !== 0; count = rest.takeVarint()) {
    if (count < 0) rest.takeVarint(); // A negative count is followed by the size of its entries.
    for (let left = Math.abs(count); left > 0; left--) {
      const name = takeIfWhole(rest);
      const value = name && takeIfWhole(rest);
      if (!value) return undefined;
      entries.push([name.text(), value.text()]);
    }
  }
  return rest.length < 0 ? undefined : Object.fromEntries(entries);
}

/** Reads a container file chunk by chunk, and throws BAD_INPUT if it is not a whole one. */
export class ContainerReader {
  /** It is empty until the file's header has been read. */
  metadata: Metadata = {};
  private header: { readonly sync: Span; readonly inflate: Inflate } | undefined;
  private unread: Buffer = Buffer.alloc(0);

  /** Gives the blocks that this chunk completes. With no chunk, the file has ended. */
  async *push(chunk: Buffer | undefined): AsyncGenerator<Block> {
    if (chunk) this.unread = this.unread.length === 0 ? chunk : Buffer.concat([this.unread, chunk]);
    if (!this.header) this.takeHeader(chunk === undefined);
    for (let block = await this.takeBlock(); block; block = await this.takeBlock()) yield block;
    if (!chunk && this.unread.length > 0) throw damaged('it ends too soon');
    if (this.unread.length > INFLATED_BYTES_MAX) {
      const problem = `the Avro file has a block of more than ${INFLATED_BYTES_MAX} bytes`;
      throw new EvertError('BAD_INPUT', problem, 'Write it with a smaller sync interval.');
    }
  }

  private takeHeader(hasEnded: boolean): void {
    if (this.unread.length < MAGIC.length && !hasEnded) return;
    if (!isContainer(this.unread))
      throw new EvertError('BAD_INPUT', 'this is not an Avro container file', 'If it is JSON or CSV, name it so.');
    const rest = Span.of(this.unread);
    rest.start += MAGIC.length;
    const metadata = takeMetadata(rest);
    if (!metadata || rest.length < SYNC_BYTES) return;
    const codec = metadata['avro.codec'] ?? 'null';
    const inflate = CODECS.get(codec);
    if (!inflate) {
      const problem = `the Avro file's codec ${JSON.stringify(codec.slice(0, 40))} is not supported`;
      throw new EvertError('BAD_INPUT', problem, `Write it with one of ${[...CODECS.keys()].join(', ')}.`);
    }
    this.metadata = metadata;
    this.header = { sync: takeSized(rest, SYNC_BYTES), inflate };
    this.unread = rest.view();
  }

  private async takeBlock(): Promise<Block | undefined> {
    if (!this.header) return undefined;
    const rest = Span.of(this.unread);
    const count = rest.takeVarint();
    const packed = takeIfWhole(rest);
    if (!packed || rest.length < SYNC_BYTES) return undefined;
    if (!takeSized(rest, SYNC_BYTES).equals(this.header.sync)) throw damaged('a block lacks its sync marker');
    if (!(count >= 0 && count <= INFLATED_BYTES_MAX)) throw damaged('a block has no valid count of records');
    this.unread = rest.view();
    try {
      return { count, records: Span.of(await this.header.inflate(packed.view())) };
    } catch (error) {
      throw damaged(`a block cannot be inflated: ${messageOf(error)}`);
    }
  }
}

/** Reads a whole file that is in memory. Each block is its records end to end. */
export async function readContainer(file: Buffer): Promise<{ metadata: Metadata; blocks: Span[] }> {
  const reader = new ContainerReader();
  const blocks: Span[] = [];
  for (const chunk of [file, undefined]) for await (const { records } of reader.push(chunk)) blocks.push(records);
  return { metadata: reader.metadata, blocks };
}
