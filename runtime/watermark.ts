// A writer announces a time together with the offsets below which all earlier records lie. A reader may go by that time
// only once it has processed its own partitions up to those offsets.

/** How far one partition has been processed. */
export interface ReadProgress {
  readonly topic: string;
  readonly partition: number;
  readonly doneOffset: number;
  readonly isAtEnd: boolean;
}

export interface Announcement<Value> {
  /** What holds for a reader that has reached `ends`. It has a time, and may have more. */
  readonly value: Value;
  readonly ends: Readonly<Record<string, readonly number[]>>;
}

/** Tracks the newest announcement that holds for some partitions, of any number of topics. */
export class WatermarkTracker<Value> {
  /** The value of the newest announcement whose offsets have been reached. */
  reached: Value | undefined;
  /**
   * The tracker stays with one target until it is reached. Always aiming at the newest, a busy topic would reach none.
   */
  private target: Announcement<Value> | undefined;

  constructor(
    private readonly partitions: readonly ReadProgress[],
    /** Whether compaction may have moved records from below an announcement's offsets to beyond them. */
    private readonly mayBeCompacted: (value: Value, nowMs: number) => boolean = () => false,
  ) {}

  /** Whether there are records to process before the next announcement holds. */
  get isBehind(): boolean {
    return this.target !== undefined;
  }

  /** It is ignored while an earlier one has not been reached. */
  offer(announcement: Announcement<Value>): void {
    this.target ??= announcement;
  }

  /** Returns the target's value, if the partitions have now reached it. */
  advance(nowMs: number): Value | undefined {
    if (!this.target) return undefined;
    const { value, ends } = this.target;
    if (this.partitions.some(({ topic, partition, doneOffset }) => doneOffset < ends[topic]![partition]!))
      return undefined;
    if (this.mayBeCompacted(value, nowMs) && this.partitions.some(({ isAtEnd }) => !isAtEnd)) return undefined;
    this.reached = value;
    this.target = undefined;
    return value;
  }
}
