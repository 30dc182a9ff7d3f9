import type { Span } from '../../base/bytes.ts';
import type { Headers } from '../../log/headers.ts';
import { Outbox } from '../../log/outbox.ts';
import { partitionFor } from '../../log/partitioner.ts';
import type { SourceTable } from './catalog.ts';
import type { Mirror } from './mirror.ts';

/** The way into one table's topic. */
export class TableWriter {
  readonly outbox: Outbox;
  mirror: Mirror | undefined;

  constructor(readonly source: SourceTable) {
    this.outbox = new Outbox(source.config.topic, source.config.partitions);
  }

  /** A null value is a tombstone. */
  write(timeMs: number, key: Span, value: Span | null, headers: Headers): void {
    this.outbox.add(partitionFor(key, this.outbox.partitions), timeMs, key, value, headers);
    this.mirror?.write(key, value);
  }

  dropMirror(): void {
    this.mirror?.close();
    this.mirror = undefined;
  }
}
