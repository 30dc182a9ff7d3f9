// The codecs of Kafka's record batches.
import { gunzipSync, gzipSync } from 'node:zlib';
import { Decompress } from 'fzstd';
import { compressFrameSync, decompressFrameSync } from 'lz4-napi';
import { compressSync, uncompressSync } from 'snappy';

export const INFLATED_BYTES_MAX = 64 * 2 ** 20;

/** A codec's index here is its number in a batch's attributes. */
export const CODECS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const;
export const WRITTEN_CODECS = ['none', 'gzip', 'snappy', 'lz4'] as const;
export type WrittenCodec = (typeof WRITTEN_CODECS)[number];

const JAVA_SNAPPY_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const JAVA_SNAPPY_HEADER_BYTES = 16;
const LZ4_MAGIC = 0x184d2204;
const LZ4_RATIO_MAX = 255;
const ZSTD_MAGIC = 0xfd2fb528;
/** The highest level of Zstandard compression asks for a window of this size. */
const ZSTD_WINDOW_BYTES_MAX = 2 ** 27;
const ZSTD_MOVED_BYTES_MAX = 2 ** 33;

/** Makes a function that adds up inflated bytes and throws past the limit. Call it before inflating, where possible. */
function budget(): (bytes: number) => void {
  let total = 0;
  return (bytes) => {
    total += bytes;
    if (total > INFLATED_BYTES_MAX) throw new Error(`it inflates to more than ${INFLATED_BYTES_MAX} bytes`);
  };
}

/** Java's client writes a header, and then each block after its length. Other clients write one bare block. */
function snappyBlocks(bytes: Buffer): Buffer[] {
  if (!bytes.subarray(0, JAVA_SNAPPY_MAGIC.length).equals(JAVA_SNAPPY_MAGIC)) return [bytes];
  const blocks: Buffer[] = [];
  for (let at = JAVA_SNAPPY_HEADER_BYTES; at < bytes.length; at += 4 + bytes.readUInt32BE(at)) {
    blocks.push(bytes.subarray(at + 4, at + 4 + bytes.readUInt32BE(at)));
  }
  return blocks;
}

function inflateSnappy(bytes: Buffer): Buffer[] {
  const spend = budget();
  return snappyBlocks(bytes).map((block) => {
    // A block starts with its inflated size, seven bits to a byte.
    for (let at = 0; at === 0 || block[at - 1]! & 0x80; at++) spend((block[at]! & 0x7f) * 128 ** at);
    return uncompressSync(block) as Buffer;
  });
}

function inflateLz4(frame: Buffer): Buffer[] {
  const spend = budget();
  if (frame.readUInt32LE(0) !== LZ4_MAGIC) throw new Error('it is not an LZ4 frame');
  const [flags = 0, blockCode = 0] = frame.subarray(4, 6);
  const blockBytesMax = 2 ** (8 + 2 * ((blockCode >> 4) & 7));
  const hasContentSize = (flags & 0x08) !== 0;
  const hasBlockChecksums = (flags & 0x10) !== 0;
  const headerBytes = hasContentSize ? 15 : 7;
  const checksumBytes = hasBlockChecksums ? 4 : 0;
  // A block does not give its inflated size, so each is charged the most that it could inflate to.
  for (let at = headerBytes, size = 1; size > 0; at += 4 + size + checksumBytes) {
    size = frame.readUInt32LE(at) & 0x7fffffff;
    spend(Math.min(blockBytesMax, size * LZ4_RATIO_MAX));
  }
  return [decompressFrameSync(frame)];
}

/** fzstd allocates whatever window a frame asks for, and moves all of it along for each block, however small. */
function checkZstdWindows(bytes: Buffer): void {
  for (let at = 0, movedBytes = 0; at < bytes.length; ) {
    if (bytes.readUInt32LE(at) !== ZSTD_MAGIC) throw new Error('it is not a Zstandard frame');
    const flags = bytes.readUInt8(at + 4);
    const window = bytes.readUInt8(at + 5);
    const isOneSegment = (flags & 0x20) !== 0;
    // The flags give the lengths of the dictionary's id and of the content's size, which end the frame's header.
    const sizeAt = at + (isOneSegment ? 5 : 6) + [0, 1, 2, 4][flags & 3]!;
    at = sizeAt + [Number(isOneSegment), 2, 4, 8][flags >> 6]!;
    const windowBytes = isOneSegment
      ? bytes.subarray(sizeAt, at).reduceRight((size, byte) => size * 256 + byte, 0)
      : 2 ** (7 + (window >> 3)) * (8 + (window & 7));
    // In a block's header, bit 0 marks the last block, and type 1 in the next two bits is a run of one stored byte.
    for (let block = 0; !(block & 1); at += 3 + ((block & 6) === 2 ? 1 : block >> 3)) {
      block = bytes.readUIntLE(at, 3);
      movedBytes += windowBytes;
    }
    if (windowBytes > ZSTD_WINDOW_BYTES_MAX || movedBytes > ZSTD_MOVED_BYTES_MAX)
      throw new Error(`its window of ${windowBytes} bytes is too large`);
    at += flags & 4; // The frame may end with a checksum of four bytes.
  }
}

function inflateZstd(frame: Buffer): Uint8Array[] {
  checkZstdWindows(frame);
  const spend = budget();
  const chunks: Uint8Array[] = [];
  const stream = new Decompress((chunk) => {
    spend(chunk.length);
    chunks.push(chunk);
  });
  stream.push(frame, true);
  return chunks;
}

export const INFLATE: Record<Exclude<(typeof CODECS)[number], 'none'>, (bytes: Buffer) => Uint8Array[]> = {
  gzip: (bytes) => [gunzipSync(bytes, { maxOutputLength: INFLATED_BYTES_MAX })],
  snappy: inflateSnappy,
  lz4: inflateLz4,
  zstd: inflateZstd,
};

export const DEFLATE: Record<Exclude<WrittenCodec, 'none'>, (bytes: Buffer) => Buffer> = {
  gzip: (bytes) => gzipSync(bytes, { level: 1 }),
  snappy: (bytes) => compressSync(bytes),
  lz4: (bytes) => compressFrameSync(bytes),
};
