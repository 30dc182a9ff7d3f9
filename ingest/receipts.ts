// What all servers know of each idempotency key: who has set out to store its batch, and whether one has.
import { assertFormat, EvertError } from '../base/errors.ts';
import { DAY_MS, MINUTE_MS } from '../base/time.ts';
import type { PartContext } from '../coordination/context.ts';
import type { Names } from '../coordination/names.ts';
import { type Batch, type Closing, FETCH_WAIT_MS, type Reader, type TopicSettings } from '../log/log.ts';
import { requireRanges } from '../log/offsets.ts';
import { jsonBatch } from '../log/record-batch-builder.ts';
import { RecordCursor } from '../log/record-cursor.ts';

const RECEIPTS_FORMAT = 1;
const KEYS_KEPT = 250_000;
/** A claim, a receipt and the mark of its commit, with room for retries. */
const OFFSETS_A_KEY = 4;
/** Longer than a dead writer's transaction stays open. */
const READ_MS_MAX = MINUTE_MS;

export const RECEIPTS_SETTINGS: TopicSettings = {
  partitions: 1,
  stamp: 'writer',
  cleanup: { kind: 'delete', retentionMs: DAY_MS },
};

export function receiptsTopic(names: Names): string {
  return names.internal('receipts');
}

export interface Holder {
  readonly writerId: string;
  /** New each time that the writer is opened. */
  readonly term: string;
}

type ReceiptsRecord =
  | { readonly claims: readonly string[]; readonly by: Holder }
  | { readonly stored: readonly (readonly [key: string, fingerprint: string])[] };

/** The fingerprint of the stored batch, or else the claimants in the log's order. */
type KeyState = string | readonly Holder[];

export class Receipts {
  private readonly topic: string;
  private reader: Reader | undefined;
  private offset = 0;
  private newer = new Map<string, KeyState>();
  private older = new Map<string, KeyState>();

  constructor(private readonly context: PartContext) {
    this.topic = receiptsTopic(context.names);
  }

  fingerprintOf(key: string): string | undefined {
    const state = this.stateOf(key);
    return typeof state === 'string' ? state : undefined;
  }

  /** Returns the other writers that claimed any of these keys earlier, and have not stored its batch. */
  async reserve(keys: readonly string[], by: Holder): Promise<Set<string>> {
    const { log } = this.context;
    if (!this.reader) await log.ensureTopic(this.topic, RECEIPTS_SETTINGS);
    await log.append(this.batchOf({ claims: keys, by }));
    await this.refresh();
    const rivals = new Set<string>();
    for (const state of keys.map((key) => this.stateOf(key))) {
      for (const { writerId, term } of typeof state === 'object' ? state : []) {
        if (term === by.term) break;
        if (writerId !== by.writerId) rivals.add(writerId);
      }
    }
    return rivals;
  }

  /** Ends the transaction that stores these keys' batches. */
  closing(stored: ReadonlyMap<string, string>): Closing {
    return { topic: this.topic, partition: 0, build: () => this.batchOf({ stored: [...stored] }).bytes };
  }

  /** Reads to the present end, and so waits for the transactions that are open. */
  async refresh(): Promise<void> {
    const { topic, context } = this;
    const { start, end } = (await requireRanges(context.log, topic))[0]!;
    // An offset past the end is of a topic that has been made anew.
    this.offset = Math.max(this.offset > end ? 0 : this.offset, start, end - KEYS_KEPT * OFFSETS_A_KEY);
    this.reader ??= context.log.reader();
    for (const deadlineMs = Date.now() + READ_MS_MAX; this.offset < end; ) {
      if (Date.now() > deadlineMs)
        throw new EvertError('LOG_UNREACHABLE', `cannot read ${topic} to its end`, 'Check the brokers.');
      for (const fetched of await this.reader.fetch([{ topic, partition: 0, offset: this.offset }], FETCH_WAIT_MS)) {
        for (const record = new RecordCursor(fetched); record.next(); ) {
          const { version, ...content } = JSON.parse(record.value!.text());
          assertFormat(record.place(), version, RECEIPTS_FORMAT);
          this.take(content);
        }
        this.offset = fetched.next;
      }
    }
  }

  /** It can be used again. */
  close(): void {
    this.reader?.close();
    this.reader = undefined;
  }

  private take(content: ReceiptsRecord): void {
    if ('stored' in content) for (const [key, fingerprint] of content.stored) this.newer.set(key, fingerprint);
    else
      for (const key of content.claims) {
        const state = this.stateOf(key) ?? [];
        if (typeof state !== 'string') this.newer.set(key, [...state, content.by]);
      }
    if (this.newer.size >= KEYS_KEPT) [this.older, this.newer] = [this.newer, new Map()];
  }

  private stateOf(key: string): KeyState | undefined {
    return this.newer.get(key) ?? this.older.get(key);
  }

  private batchOf(content: ReceiptsRecord): Batch {
    return jsonBatch(this.topic, '', { version: RECEIPTS_FORMAT, ...content });
  }
}
