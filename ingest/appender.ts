import { randomUUID } from 'node:crypto';
import type { PartContext } from '../coordination/context.ts';
import type { Batch, Writer } from '../log/log.ts';

/** Stores batches in transactions, in the order of the calls. */
export class Appender {
  private writer: Writer | undefined;
  private last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly context: PartContext,
    private readonly writerId = context.names.internal('produce', randomUUID()),
  ) {}

  /** Ends the transaction that an earlier writer with this id has left open. `append` does so too. */
  open(): Promise<void> {
    return this.inTurn(async () => undefined);
  }

  append(batches: readonly Batch[]): Promise<void> {
    return this.inTurn((writer) => writer.commit(batches));
  }

  /** The appender can still be used, and then opens a new writer. */
  close(): void {
    this.writer?.close();
    this.writer = undefined;
  }

  /** Runs `work` after all earlier calls have ended. A failure closes the writer, since its outcome is unknown. */
  private inTurn(work: (writer: Writer) => Promise<void>): Promise<void> {
    const done = this.last.then(async () => {
      this.writer ??= await this.context.log.writer(this.writerId);
      await work(this.writer);
    });
    this.last = done.catch(() => this.close());
    return done;
  }
}
