import { randomUUID } from 'node:crypto';
import type { Batch, Writer } from '../../log/log.ts';
import type { Site } from '../../log/site.ts';

/** Stores batches in transactions, in the order of the calls. */
export class Appender {
  private writer: Writer | undefined;
  private last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly site: Site,
    private readonly writerId = site.names.internal('produce', randomUUID()),
  ) {}

  append(batches: readonly Batch[]): Promise<void> {
    const stored = this.last.then(async () => {
      this.writer ??= await this.site.log.writer(this.writerId);
      await this.writer.commit(batches);
    });
    this.last = stored.catch(() => this.close());
    return stored;
  }

  /** A later call opens a new writer. */
  close(): void {
    this.writer?.close();
    this.writer = undefined;
  }
}
