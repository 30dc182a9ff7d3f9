import type { ByteWriter } from '../../base/bytes.ts';

/** A position in Postgres's write-ahead log. Its text has several spellings, so only the numbers are compared. */
export type Lsn = bigint;

export function parseLsn(text: string): Lsn {
  const [high, low] = text.split('/');
  return (BigInt(`0x${high}`) << 32n) | BigInt(`0x${low}`);
}

export function formatLsn(lsn: Lsn): string {
  return `${(lsn >> 32n).toString(16)}/${(lsn & 0xffffffffn).toString(16)}`.toUpperCase();
}

/** Writes the text of the eight bytes at `at`, as `formatLsn` would, without making a string. */
export function writeLsn(buffer: Buffer, at: number, out: ByteWriter): void {
  writeHex(buffer.readInt32BE(at), out);
  writeHex(buffer.readInt32BE(at + 4), out.byte(0x2f));
}

function writeHex(half: number, out: ByteWriter): void {
  for (let shift = (31 - Math.clz32(half | 1)) & ~3; shift >= 0; shift -= 4) {
    const digit = (half >>> shift) & 15;
    out.byte(digit + (digit < 10 ? 0x30 : 0x37));
  }
}
