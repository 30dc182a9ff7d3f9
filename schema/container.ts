// Writes and reads Avro container files of records that are already encoded. avsc's own streams need decoded values.
import { randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { deflateRaw, inflateRaw } from 'node:zlib';
import { ByteWriter, Span } from '../base/bytes.ts';

const MAGIC = 'Obj\x01';
const SYNC_BYTES = 16;
const BLOCK_BYTES = 2 ** 18;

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

/** Reads what a `ContainerWriter` has written, and checks nothing. Each block is its records end to end. */
export async function readContainer(file: Buffer): Promise<{ metadata: Metadata; blocks: Span[] }> {
  const rest = Span.of(file);
  const metadata: Record<string, string> = {};
  const blocks: Span[] = [];
  rest.start += MAGIC.length;
  for (let left = rest.takeVarint(); left > 0; left--) {
    const name = takeSized(rest).text();
    metadata[name] = takeSized(rest).text();
  }
  rest.start += 1 + SYNC_BYTES; // A zero ends the metadata, and the sync marker follows.
  while (rest.length > 0) {
    rest.takeVarint(); // The block's count of records is not needed.
    blocks.push(Span.of(await promisify(inflateRaw)(takeSized(rest).view(), { chunkSize: BLOCK_BYTES })));
    rest.start += SYNC_BYTES;
  }
  return { metadata, blocks };
}
