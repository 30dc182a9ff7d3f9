import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { hasCode } from '../base/errors.ts';
import { type RetryPolicy, retry } from '../base/retry.ts';
import type { PartContext } from '../coordination/context.ts';
import type { Writer } from '../log/log.ts';
import { type Holder, Receipts } from './receipts.ts';
import { type IngestRequest, merge } from './requests.ts';

/** Two servers that have been sent the same key fence each other, until the jitter lets one of them finish. */
const AFTER_FENCING: RetryPolicy = { attemptsMax: 8, firstDelayMs: 20, delayMsMax: 1280, jitter: true };

export interface KeyedRequest extends IngestRequest {
  readonly key: string;
  /** A hash of the request's body. */
  readonly fingerprint: string;
}

/** The outcome of a request. A conflict means that another body has been stored under its key. */
export type StoreOutcome = 'stored' | 'duplicate' | 'conflict';

/** It lasts from the opening of a writer to its first failure. */
interface WriterEpoch {
  readonly writer: Writer;
  readonly holder: Holder;
}

/**
 * Stores each key's request once, however many servers are sent it.
 * A server reserves the key in the log, fences the writers that reserved it before, and only then looks for a receipt.
 */
export class IdempotentWriter {
  private readonly receipts: Receipts;
  private epoch: Promise<WriterEpoch> | undefined;
  private writer: Writer | undefined;

  constructor(
    private readonly context: PartContext,
    private readonly writerId: string,
  ) {
    this.receipts = new Receipts(context);
  }

  /** Ends the transaction that an earlier writer with this id has left open. `store` does so too. */
  async open(): Promise<void> {
    await this.begin().catch((error: unknown) => {
      this.epoch = undefined;
      throw error;
    });
  }

  /** Calls must not overlap. */
  store(requests: readonly KeyedRequest[]): Promise<StoreOutcome[]> {
    const attempt = (): Promise<StoreOutcome[]> =>
      this.attempt(requests).catch((error: unknown) => {
        // A reservation holds for one epoch of the writer, so a failure must end that epoch.
        this.close();
        throw error;
      });
    return retry(attempt, AFTER_FENCING, { isRetriable: (error) => hasCode(error, 'FENCED') });
  }

  close(): void {
    this.writer?.close();
    this.epoch = undefined;
    this.writer = undefined;
    this.receipts.close();
  }

  private begin(): Promise<WriterEpoch> {
    const { context, writerId } = this;
    this.epoch ??= context.log.writer(writerId).then((writer) => {
      this.writer = writer;
      return { writer, holder: { writerId, term: randomUUID() } };
    });
    return this.epoch;
  }

  private async attempt(requests: readonly KeyedRequest[]): Promise<StoreOutcome[]> {
    const { receipts } = this;
    const { log } = this.context;
    const { writer, holder } = await this.begin();
    const unknown = requests.map(({ key }) => key).filter((key) => receipts.fingerprintOf(key) === undefined);
    const rivals = unknown.length > 0 ? await receipts.reserve([...new Set(unknown)], holder) : new Set<string>();
    // Opening a rival's id fences it. Its receipt may have been committed just before that, so read again.
    for (const rival of rivals) (await log.writer(rival)).close();
    if (rivals.size > 0) await receipts.refresh();

    const storing = new Map<string, string>();
    const outcomes = requests.map(({ key, fingerprint }): StoreOutcome => {
      const earlier = receipts.fingerprintOf(key) ?? storing.get(key);
      if (earlier !== undefined) return earlier === fingerprint ? 'duplicate' : 'conflict';
      storing.set(key, fingerprint);
      return 'stored';
    });
    const fresh = requests.filter((_, index) => outcomes[index] === 'stored');
    assert.equal(fresh.length, storing.size, 'each request that is stored must have a receipt of its own');
    if (fresh.length > 0) await writer.commit(merge(fresh), receipts.closing(storing));
    return outcomes;
  }
}
