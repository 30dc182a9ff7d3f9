import { every, isoTime, MINUTE_MS } from '../../base/time.ts';
import type { Capture } from '../capture.ts';
import type { SourceOutbox } from '../catalog/source-table.ts';
import { TypeCatalog } from '../catalog/type-catalog.ts';
import { Cells } from '../protocol/cells.ts';
import { formatLsn, type Lsn, parseLsn } from '../protocol/lsn.ts';
import * as pgoutput from '../protocol/pgoutput.ts';
import { Transaction } from '../protocol/transaction.ts';
import { type StreamContext, StreamedTable } from './streamed-table.ts';

const { TAG } = pgoutput;
const CLOCK_AHEAD_MS_MAX = MINUTE_MS;

/** Follows the stream's transactions, hands each change to its table, and commits with the right cut. */
export class ChangeStream implements StreamContext {
  /** How many changes it has taken. */
  count = 0;
  readonly transaction = new Transaction();
  readonly types: TypeCatalog;
  readonly before = new Cells();
  readonly after = new Cells();
  private readonly tables = new Map<number, StreamedTable>();
  private readonly outboxes = new Map<number, { readonly source: SourceOutbox; relation?: pgoutput.Relation }>();
  private readonly resume: { readonly commitLsn: Lsn; readonly changes: number } | undefined;
  private readonly isClockNoticeDue = every(MINUTE_MS / 6);
  private isOpen = false;
  /** How many changes of the open transaction an earlier run has committed. */
  private storedChanges = 0;
  /** Only rows and our own messages move the time: what else Postgres sends differs between its versions. */
  private isOurs = false;
  private marked: (() => Promise<void>) | undefined;
  private lsn: Lsn;
  private timeMs: number;

  constructor(readonly capture: Capture) {
    const { lsn, timeMs, resume } = capture.draft;
    this.lsn = parseLsn(lsn!);
    this.timeMs = timeMs;
    this.resume = resume && { ...resume, commitLsn: parseLsn(resume.commitLsn) };
    this.types = new TypeCatalog(capture.parts.database);
    for (const writer of capture.tables) this.tables.set(writer.source.oid, new StreamedTable(this, writer));
    for (const source of capture.router.sources) this.outboxes.set(source.oid, { source });
  }

  /** Writes and commits a run of messages, each behind its length. */
  async store(messages: Buffer): Promise<void> {
    for (let at = 4; at < messages.length; at += messages.readInt32BE(at - 4) + 4) {
      const slowWork = this.apply(messages, at);
      if (slowWork) await slowWork;
    }
    await this.commit();
  }

  async commit(): Promise<void> {
    const { capture, transaction, isOpen, resume } = this;
    const { commitLsn, changes } = transaction;
    // Until the stream is back at the resume point, the last record says more than a new one would.
    if (resume && (isOpen ? changes < this.storedChanges : this.lsn <= resume.commitLsn)) return;
    if (isOpen) return capture.commitPart({ commitLsn: formatLsn(commitLsn), changes });
    this.draftCut();
    if (this.timeMs > Date.now() + CLOCK_AHEAD_MS_MAX && this.isClockNoticeDue())
      capture.log(`commit times have reached ${isoTime(this.timeMs)}: check both machines' clocks`);
    await capture.commit();
  }

  private draftCut(): void {
    this.capture.draft = { ...this.capture.draft, lsn: formatLsn(this.lsn), timeMs: this.timeMs, resume: undefined };
  }

  private apply(buffer: Buffer, at: number): Promise<void> | undefined {
    const tag = buffer[at];
    if (tag === TAG.insert || tag === TAG.update || tag === TAG.delete || tag === TAG.truncate) {
      this.isOurs = true;
      const slowWork = this.transaction.changes < this.storedChanges ? undefined : this.change(buffer, at);
      // Counted last, so that a commit in the middle of it leads a later run back to it.
      if (slowWork) return slowWork.then(() => void this.transaction.changes++);
      this.transaction.changes++;
    } else if (tag === TAG.begin) this.begin(buffer, at);
    else if (tag === TAG.commit) return this.end(buffer, at);
    else if (tag === TAG.message) this.readMessage(buffer, at);
    else if (tag === TAG.type) this.types.announce(pgoutput.readType(buffer, at));
    else if (tag === TAG.relation) {
      const [oid, relation] = [pgoutput.readTableOid(buffer, at), pgoutput.readRelation(buffer, at)];
      this.tables.get(oid)?.describe(relation);
      if (this.outboxes.has(oid)) this.outboxes.get(oid)!.relation = relation;
    }
    return undefined;
  }

  private change(buffer: Buffer, at: number): Promise<void> | undefined {
    this.count++;
    if (buffer[at] === TAG.truncate) return this.truncate(pgoutput.readTruncated(buffer, at));
    const oid = pgoutput.readTableOid(buffer, at);
    const table = this.tables.get(oid);
    if (table) return table.apply(buffer, at);
    const outbox = this.outboxes.get(oid);
    if (outbox) this.capture.router.apply(outbox.source, outbox.relation!, buffer, at, this.transaction);
    return undefined;
  }

  private async truncate(oids: readonly number[]): Promise<void> {
    for (const oid of oids) await this.tables.get(oid)?.truncate();
  }

  private begin(buffer: Buffer, at: number): void {
    const { resume, transaction } = this;
    transaction.begin(buffer, at, this.timeMs);
    const { commitLsn } = transaction;
    this.storedChanges =
      !resume || commitLsn > resume.commitLsn ? 0 : commitLsn < resume.commitLsn ? Infinity : resume.changes;
    this.isOpen = true;
    this.isOurs = false;
  }

  private readMessage(buffer: Buffer, at: number): void {
    const { marks } = this.capture;
    const { prefix, content } = pgoutput.readMessage(buffer, at);
    if (!this.isOpen || prefix !== marks.prefix) return;
    this.isOurs = true;
    this.marked = marks.take(content);
  }

  private end(buffer: Buffer, at: number): Promise<void> | undefined {
    const { marked } = this;
    if (this.isOurs) this.timeMs = this.transaction.timeMs;
    this.lsn = pgoutput.readCommitEnd(buffer, at);
    this.isOpen = false;
    if (!marked) return undefined;
    this.marked = undefined;
    this.draftCut();
    // At once, or a commit within the next transaction could call a table loaded at offsets from before its last rows.
    return marked().then(() => this.capture.commit());
  }
}
