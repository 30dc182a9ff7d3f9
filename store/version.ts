import { type ByteWriter, Span } from '../base/bytes.ts';

const HEADER_BYTES = 20;

/** One state of one row, and the time for which it held. It is reused: each read overwrites it. */
export class Version {
  /** Counts the key's versions from 0. */
  sequence = 0;
  fromMs = 0;
  /** It is Infinity while this version is the newest. */
  untilMs = 0;
  /** It is empty for a deleted row. */
  readonly row = new Span();

  static untilMsOf(stored: Buffer): number {
    return stored.readDoubleBE(12);
  }

  get isNewest(): boolean {
    return this.untilMs === Infinity;
  }

  /** It is false after `becomeAbsent`, which stands for a key that has no versions. */
  get exists(): boolean {
    return this.fromMs !== Infinity;
  }

  /** Whether this version held at the time, or is the key's first and began after it. */
  answers(timeMs: number): boolean {
    return timeMs < this.untilMs && (timeMs >= this.fromMs || this.sequence === 0);
  }

  becomeAbsent(): void {
    this.sequence = 0;
    this.fromMs = Infinity;
    this.untilMs = Infinity;
    this.row.end = this.row.start;
  }

  encode(out: ByteWriter): void {
    out.clear().reserve(HEADER_BYTES);
    const words = out.words();
    words.setUint32(0, this.sequence);
    words.setFloat64(4, this.fromMs);
    words.setFloat64(12, this.untilMs);
    out.span(this.row);
  }

  decode(stored: Buffer): void {
    this.sequence = stored.readUInt32BE(0);
    this.fromMs = stored.readDoubleBE(4);
    this.untilMs = Version.untilMsOf(stored);
    this.row.point(stored, HEADER_BYTES, stored.length);
  }
}
