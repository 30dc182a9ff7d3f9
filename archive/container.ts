// Avro's object container file, from and to the bytes of its records. avsc's own streams take and give decoded values.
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
    const [last, { end }] = [this.blocks.at(-1), this.records];
    if (last && last.end - last.start < BLOCK_BYTES) {
      last.end = end;
      last.count++;
    } else this.blocks.push({ start: last?.end ?? 0, end, count: 1 });
  }

  async finish(): Promise<Buffer> {
    const [out, sync] = [new ByteWriter(), Span.of(randomBytes(SYNC_BYTES))];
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
  const [rest, metadata, blocks] = [Span.of(file), {} as Record<string, string>, [] as Span[]];
  rest.start += MAGIC.length;
  for (let left = rest.takeVarint(); left > 0; left--) metadata[takeSized(rest).text()] = takeSized(rest).text();
  for (rest.start += 1 + SYNC_BYTES; rest.length > 0; rest.start += SYNC_BYTES) {
    rest.takeVarint();
    blocks.push(Span.of(await promisify(inflateRaw)(takeSized(rest).view(), { chunkSize: BLOCK_BYTES })));
  }
  return { metadata, blocks };
}
