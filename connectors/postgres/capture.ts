import { Span } from '../../base/bytes.ts';
import { formatCount } from '../../base/logger.ts';
import type { Claim } from '../../log/claim.ts';
import type { ConnectorCut, TableCut } from '../../log/cuts.ts';
import { HEADER, type Headers, HeaderWriter, NO_HEADERS } from '../../log/headers.ts';
import type { Offsets } from '../../log/log.ts';
import { advance } from '../../log/offsets.ts';
import type { Site } from '../../log/site.ts';
import type { Registry } from '../../schema/registry.ts';
import { Mirror } from './mirror.ts';
import type { TableWriter } from './table-writer.ts';

export const COMMIT_BYTES = 4 * 2 ** 20;

export type Operation = 'snapshot' | 'insert' | 'update' | 'delete' | 'truncate';

const OPERATIONS: Record<Operation, Span> = {
  snapshot: Span.of('snapshot'),
  insert: Span.of('insert'),
  update: Span.of('update'),
  delete: Span.of('delete'),
  truncate: Span.of('truncate'),
};

/** What a connector has read and not yet committed, and the cut that will close it. */
export class Capture {
  private readonly headerBytes = new HeaderWriter();

  constructor(
    private readonly site: Site,
    readonly registry: Registry,
    private readonly name: string,
    readonly claim: Claim<ConnectorCut>,
    readonly tables: readonly TableWriter[],
    /** The next cut, but for its offsets. */
    public draft: ConnectorCut,
    /** Where the topics end, which within a transaction is beyond the last cut. */
    private ends: Offsets,
  ) {}

  get isFull(): boolean {
    return this.tables.reduce((sum, { outbox }) => sum + outbox.sizeBytes, 0) >= COMMIT_BYTES;
  }

  cutOf({ outbox }: TableWriter): TableCut {
    return this.draft.tables[outbox.topic]!;
  }

  amend(table: TableWriter, change: Partial<TableCut>): void {
    const tables = { ...this.draft.tables, [table.outbox.topic]: { ...this.cutOf(table), ...change } };
    this.draft = { ...this.draft, tables };
  }

  /** The result is good until the next call. */
  headers(operation: Operation, lsn: Span, transaction?: Span): Headers {
    const headers = this.headerBytes
      .startFrom(NO_HEADERS)
      .add(HEADER.operation, OPERATIONS[operation])
      .add(HEADER.lsn, lsn);
    return transaction ? headers.add(HEADER.transaction, transaction) : headers;
  }

  /** Commits up to the end of a Postgres transaction, or of part of a snapshot. */
  commit(): Promise<void> {
    const { draft } = this;
    return this.send(() => {
      const tables = Object.entries(draft.tables).map(([topic, cut]) => [
        topic,
        { ...cut, offsets: this.ends[topic]! },
      ]);
      return { ...draft, tables: Object.fromEntries(tables) };
    });
  }

  /** Commits in the middle of a Postgres transaction. Readers go on relying on the cut before. */
  commitPart(resume: ConnectorCut['resume']): Promise<void> {
    return this.send(() => ({ ...this.claim.cut!, resume }));
  }

  /** The table's outbox must be empty. */
  async openMirror(table: TableWriter): Promise<Mirror> {
    await this.claim.settle();
    this.log(`reading ${table.outbox.topic} back, for the keys and values that Postgres does not send`);
    table.mirror = new Mirror(table.outbox.topic, this.registry);
    await table.mirror.load(this.site.log, this.claim.signal);
    return table.mirror;
  }

  /** Writes a tombstone for each of the mirror's stale keys. */
  async removeStale(table: TableWriter, timeMs: number, headers: Headers, commit: () => Promise<void>): Promise<void> {
    let count = 0;
    for (const keys of table.mirror?.staleKeys() ?? []) {
      for (const key of keys) table.write(timeMs, key, null, headers);
      count += keys.length;
      if (this.isFull) await commit();
    }
    if (count > 0) this.log(`removed ${formatCount(count)} rows from ${table.source.config.name}`);
  }

  log(message: string): void {
    this.site.logger(this.name, message);
  }

  close(): void {
    for (const table of this.tables) table.dropMirror();
  }

  private send(cutAtEnds: () => ConnectorCut): Promise<void> {
    return this.claim.commit(
      this.tables.flatMap(({ outbox }) => outbox.take()),
      (ends) => {
        this.ends = advance(this.ends, ends);
        return cutAtEnds();
      },
    );
  }
}
