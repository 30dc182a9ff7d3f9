import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { digest } from '../base/digest.ts';
import { explain, hasCode } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import type { StreamConfig } from '../config/config.ts';
import type { LocalLock } from '../coordination/local-lock.ts';
import { takeFreeSlot } from '../coordination/worker-slots.ts';
import { Appender } from '../ingest/appender.ts';
import { IdempotentWriter, type KeyedRequest, type StoreOutcome } from '../ingest/idempotent-writer.ts';
import { type EventFormat, encodeEntry, readEvents } from '../ingest/read-events.ts';
import { groupCommit, type IngestRequest, merge } from '../ingest/requests.ts';
import type { Deployment } from './deployment.ts';
import type { Producer } from './produce.ts';

export const PROBLEMS_MAX = 100;
export const BATCH_EVENTS_MAX = 100_000;
const SLICE_BYTES = 2 ** 17;

export interface Problem {
  readonly line: number;
  readonly message: string;
  readonly fix: string;
}

export interface PostedBatch {
  readonly stream: StreamConfig;
  readonly format: EventFormat;
  readonly body: Buffer;
  readonly idempotencyKey: string | undefined;
}

export type IngestOutcome =
  | { readonly kind: StoreOutcome | 'too-many'; readonly events: number }
  | { readonly kind: 'bad'; readonly problems: readonly Problem[] };

/** Yields to the event loop between slices, so that a large body does not block the process's other work. */
async function* slicesOf(body: Buffer): AsyncGenerator<Buffer> {
  for (let start = 0; start < body.length; start += SLICE_BYTES) {
    if (start > 0) await setImmediate();
    yield body.subarray(start, start + SLICE_BYTES);
  }
}

/** Stores posted batches, each whole or not at all. */
export class Ingest {
  private isClosed = false;
  private readonly logger: Logger;
  private readonly slotLock: LocalLock;
  private readonly appender: Appender;
  private readonly idempotentWriter: IdempotentWriter;
  private readonly storeOnce = groupCommit((requests: KeyedRequest[]) => this.idempotentWriter.store(requests));
  private readonly store = groupCommit(async (requests: IngestRequest[]): Promise<StoreOutcome[]> => {
    await this.appender.append(merge(requests));
    return requests.map(() => 'stored');
  });

  constructor(
    { config, context }: Deployment,
    private readonly producer: Producer,
  ) {
    // A restarted server takes the same transactional ids, so opening its writers aborts any transaction that a kill
    // left open.
    const { slot, lock } = takeFreeSlot((number) => join(config.dataDirectory, 'locks', `ingest.${number}`));
    const writerId = context.names.internal('produce', digest([context.id, slot]));
    this.slotLock = lock;
    this.logger = context.logger;
    // There are two writers because another server may fence the idempotent one, and only a batch with a key is safe to
    // retry.
    this.appender = new Appender(context, writerId);
    this.idempotentWriter = new IdempotentWriter(context, `${writerId}.keyed`);
  }

  /**
   * Opens the writers ahead of the first batch. A failure is only logged, since each batch tries to open them again.
   */
  async open(): Promise<void> {
    await Promise.all([this.appender.open(), this.idempotentWriter.open()]).catch((error: unknown) => {
      if (!this.isClosed) this.logger('server', `cannot store events yet: ${explain(error)}`);
    });
  }

  async post({ stream, format, body, idempotencyKey }: PostedBatch): Promise<IngestOutcome> {
    const encoder = await this.producer.encoderFor(stream);
    const problems: Problem[] = [];
    for await (const entries of readEvents(slicesOf(body), format, stream)) {
      for (const entry of entries) {
        try {
          encodeEntry(encoder, entry, 'line ');
        } catch (error) {
          if (!hasCode(error, 'BAD_INPUT')) throw error;
          problems.push({ line: entry.line, message: error.message, fix: error.fix });
        }
        if (problems.length === PROBLEMS_MAX) return { kind: 'bad', problems };
        if (encoder.count > BATCH_EVENTS_MAX) return { kind: 'too-many', events: encoder.count };
      }
    }
    if (problems.length > 0) return { kind: 'bad', problems };
    const request = { stream, batches: encoder.builder.take() };
    const events = encoder.count;
    if (idempotencyKey === undefined) return { kind: await this.store(request), events };
    const key = digest([stream.topic, idempotencyKey], 32);
    const fingerprint = createHash('sha256').update(body).digest().toString('base64url', 0, 12);
    return { kind: await this.storeOnce({ ...request, key, fingerprint }), events };
  }

  close(): void {
    this.isClosed = true;
    this.appender.close();
    this.idempotentWriter.close();
    this.slotLock.release();
  }
}
