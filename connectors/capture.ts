import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Span } from '../base/bytes.ts';
import { Bell } from '../base/time.ts';
import { tuning } from '../base/tuning.ts';
import type { ConnectorConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import type { Lease } from '../coordination/lease.ts';
import { HEADER, HeaderWriter, NO_HEADERS } from '../log/headers.ts';
import type { Offsets } from '../log/log.ts';
import { advance } from '../log/offsets.ts';
import type { RecordBatchBuilder } from '../log/record-batch-builder.ts';
import type { Registry } from '../schema/registry.ts';
import { type CaptureCut, type CapturedTable, isBusy } from './capture-cut.ts';
import type { Slot } from './catalog/slot.ts';
import { Barriers } from './protocol/barriers.ts';
import type { Database } from './protocol/database.ts';
import { OPERATIONS } from './writing/change-event.ts';
import { Mirror } from './writing/mirror.ts';
import type { OutboxRouter } from './writing/outbox-router.ts';
import type { TableWriter } from './writing/table-writer.ts';

export interface ConnectorParts {
  readonly context: PartContext;
  readonly registry: Registry;
  readonly config: ConnectorConfig;
  readonly lease: Lease<CaptureCut>;
  /** For short queries, which wait for no table's lock. */
  readonly database: Database;
  readonly slot: Slot;
}

/** What a connector has read and not yet committed, and the cut that will close it. */
export class Capture {
  readonly marks: Barriers;
  /** Rings when a table has rows to be read. */
  readonly work = new Bell();
  private readonly outboxes: readonly RecordBatchBuilder[];
  private readonly headerBytes = new HeaderWriter();

  constructor(
    readonly parts: ConnectorParts,
    readonly tables: readonly TableWriter[],
    readonly router: OutboxRouter,
    /** The next cut, but for its offsets. */
    public draft: CaptureCut,
    /** Where the topics end, which within a transaction is beyond the last cut. */
    private ends: Offsets,
  ) {
    this.marks = new Barriers(parts.slot.name);
    this.outboxes = [
      ...tables.flatMap(({ outbox, changes }) => (changes ? [outbox, changes] : outbox)),
      ...router.outboxes,
    ];
  }

  get isFull(): boolean {
    return this.outboxes.reduce((sum, outbox) => sum + outbox.sizeBytes, 0) >= tuning.connectorCommitBytes;
  }

  cutOf({ outbox }: TableWriter): CapturedTable {
    return this.draft.tables[outbox.topic]!;
  }

  amend(table: TableWriter, change: (cut: CapturedTable) => CapturedTable): void {
    const cut = change(this.cutOf(table));
    this.draft = { ...this.draft, tables: { ...this.draft.tables, [table.outbox.topic]: cut } };
    if (isBusy(cut)) this.work.ring();
  }

  /** The result is good until the next call. */
  headers(operation: keyof typeof OPERATIONS, lsn: Span, transaction?: Span): HeaderWriter {
    const headers = this.headerBytes
      .startFrom(NO_HEADERS)
      .add(HEADER.operation, OPERATIONS[operation])
      .add(HEADER.lsn, lsn);
    return transaction ? headers.add(HEADER.transaction, transaction) : headers;
  }

  /** Commits up to the end of a Postgres transaction. */
  commit(): Promise<void> {
    return this.send(this.draft, (topic) => this.ends[topic]!);
  }

  /** Commits in the middle of a Postgres transaction. Readers go on relying on the cut before. */
  commitPart(resume: CaptureCut['resume']): Promise<void> {
    return this.send({ ...this.draft, resume }, (topic) => this.parts.lease.cut!.tables[topic]!.offsets);
  }

  /** Where the table's topic ends, once the commits under way are durable. */
  async endsOf({ outbox }: TableWriter): Promise<readonly number[]> {
    await this.parts.lease.settle();
    return this.ends[outbox.topic]!;
  }

  /** The table's outbox must be empty. */
  async openMirror(table: TableWriter): Promise<Mirror> {
    const { context, lease } = this.parts;
    const { topic } = table.outbox;
    if (!existsSync(this.mirrorPath(topic)))
      this.log(`reading ${topic} back, for the keys and values that Postgres does not send`);
    table.mirror = Mirror.open(this.mirrorPath(topic), topic, this.draft.captureId, await this.endsOf(table));
    await table.mirror.catchUp(context.log, lease.signal);
    return table.mirror;
  }

  /** A table that has needed a mirror will again, and one that is not kept up would hold deleted rows. */
  async reopenMirrors(): Promise<void> {
    const folder = this.mirrorPath('');
    mkdirSync(folder, { recursive: true });
    for (const topic of readdirSync(folder).filter((name) => !name.endsWith('-journal'))) {
      const table = this.tables.find(({ outbox }) => outbox.topic === topic);
      if (table) await this.openMirror(table);
      else rmSync(join(folder, topic));
    }
  }

  /** The outboxes must be empty. */
  async saveMirrors(): Promise<void> {
    for (const table of this.tables) table.mirror?.save(this.draft.captureId, await this.endsOf(table));
  }

  log(message: string): void {
    this.parts.context.logger(this.parts.config.name, message);
  }

  close(): void {
    for (const table of this.tables) table.mirror?.close();
  }

  private mirrorPath(topic: string): string {
    return join(this.parts.context.stateDirectory(this.parts.config), 'mirrors', topic);
  }

  private send(cut: CaptureCut, offsetsOf: (topic: string) => readonly number[]): Promise<void> {
    return this.parts.lease.commit(
      this.outboxes.flatMap((outbox) => outbox.take()),
      (ends) => {
        this.ends = advance(this.ends, ends);
        const tables = Object.entries(cut.tables).map(([topic, table]) => [
          topic,
          { ...table, offsets: offsetsOf(topic) },
        ]);
        return { ...cut, tables: Object.fromEntries(tables) };
      },
    );
  }
}
