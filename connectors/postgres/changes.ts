import { ByteWriter, type Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import { every, MINUTE_MS } from '../../base/time.ts';
import { subjectOf } from '../../schema/registry.ts';
import type { Capture, Operation } from './capture.ts';
import { Cells } from './cells.ts';
import { formatLsn, type Lsn, parseLsn, writeLsn } from './lsn.ts';
import type { Mirror } from './mirror.ts';
import * as pgoutput from './pgoutput.ts';
import { type Carry, RowEncoder } from './row-encoder.ts';
import type { TableWriter } from './table-writer.ts';

const { TAG } = pgoutput;
const CLOCK_AHEAD_MS_MAX = MINUTE_MS;

/** A captured table, as the stream sees it. */
interface Streamed {
  readonly writer: TableWriter;
  readonly snapshotLsn: Lsn;
  readonly snapshotTimeMs: number;
  relation?: pgoutput.Relation;
  /** Made from `relation` at the first row that needs it. */
  format?: { readonly encoder: RowEncoder; readonly schemaId: number };
}

interface Transaction {
  readonly commitLsn: Lsn;
  /** The running maximum of commit times, which by themselves can step back. */
  readonly timeMs: number;
  /** How many of its changes an earlier run has committed. */
  readonly storedChanges: number;
  changes: number;
  /** Only our rows and our heartbeats move the time: what else Postgres sends differs between its versions. */
  isOurs: boolean;
}

/** Turns the stream's messages into records and cuts. */
export class Changes {
  /** How many rows it has written. */
  count = 0;
  private readonly tables = new Map<number, Streamed>();
  private readonly resume: { readonly commitLsn: Lsn; readonly changes: number } | undefined;
  private readonly before = new Cells();
  private readonly after = new Cells();
  private readonly oldKey = new ByteWriter();
  private readonly newKey = new ByteWriter();
  /** Of the open transaction. */
  private readonly lsnText = new ByteWriter();
  private readonly idText = new ByteWriter();
  private readonly isClockNoticeDue = every(MINUTE_MS / 6);
  private open: Transaction | undefined;
  private lsn: Lsn;
  private timeMs: number;

  constructor(
    private readonly capture: Capture,
    private readonly heartbeatPrefix: string,
  ) {
    const { lsn, timeMs, resume } = capture.draft;
    this.lsn = parseLsn(lsn!);
    this.timeMs = timeMs;
    this.resume = resume && { ...resume, commitLsn: parseLsn(resume.commitLsn) };
    for (const writer of capture.tables) {
      const snapshot = capture.cutOf(writer).snapshot!;
      this.tables.set(writer.source.oid, {
        writer,
        snapshotLsn: parseLsn(snapshot.lsn),
        snapshotTimeMs: snapshot.timeMs,
      });
    }
  }

  /** Writes and commits a run of messages, each behind its length. */
  async store(messages: Buffer): Promise<void> {
    for (let at = 4; at < messages.length; at += messages.readInt32BE(at - 4) + 4) {
      const slowWork = this.apply(messages, at);
      if (slowWork) await slowWork;
    }
    await this.commit();
  }

  private async commit(): Promise<void> {
    const { capture, open, resume } = this;
    // Until the stream is back at the resume point, the last record says more than a new one would.
    if (resume && (open ? open.changes < open.storedChanges : this.lsn <= resume.commitLsn)) return;
    if (open) return capture.commitPart({ commitLsn: formatLsn(open.commitLsn), changes: open.changes });
    capture.draft = { ...capture.draft, lsn: formatLsn(this.lsn), timeMs: this.timeMs, resume: undefined };
    if (this.timeMs > Date.now() + CLOCK_AHEAD_MS_MAX && this.isClockNoticeDue()) {
      capture.log(`commit times have reached ${new Date(this.timeMs).toISOString()}: check both machines' clocks`);
    }
    await capture.commit();
  }

  /** Returns a promise only in the rare cases that need the registry or the log. */
  private apply(buffer: Buffer, at: number): Promise<void> | undefined {
    const tag = buffer[at];
    if (tag === TAG.insert || tag === TAG.update || tag === TAG.delete) return this.applyRow(buffer, at);
    if (tag === TAG.truncate) return this.truncate(pgoutput.readTruncated(buffer, at));
    if (tag === TAG.begin) this.begin(buffer, at);
    else if (tag === TAG.commit) {
      if (this.open!.isOurs) this.timeMs = this.open!.timeMs;
      this.lsn = pgoutput.readCommitEnd(buffer, at);
      this.open = undefined;
    } else if (tag === TAG.message && this.open) {
      this.open.isOurs ||= pgoutput.readMessagePrefix(buffer, at) === this.heartbeatPrefix;
    } else if (tag === TAG.relation) {
      const table = this.tables.get(pgoutput.readTableOid(buffer, at));
      if (table) Object.assign(table, { relation: pgoutput.readRelation(buffer, at), format: undefined });
    }
    return undefined;
  }

  private begin(buffer: Buffer, at: number): void {
    const { commitLsn, commitTimeMs, id } = pgoutput.readBegin(buffer, at);
    const { resume } = this;
    const storedChanges =
      !resume || commitLsn > resume.commitLsn ? 0 : commitLsn < resume.commitLsn ? Infinity : resume.changes;
    writeLsn(buffer, at + 1, this.lsnText.clear());
    this.idText.clear().decimal(id);
    const timeMs = Math.max(this.timeMs, commitTimeMs);
    this.open = { commitLsn, timeMs, storedChanges, changes: 0, isOurs: false };
  }

  /** The table, unless it is not ours, or its snapshot or an earlier run has this change already. */
  private tableToChange(oid: number): Streamed | undefined {
    const open = this.open!;
    const table = this.tables.get(oid);
    open.isOurs = true;
    return table && open.changes >= open.storedChanges && open.commitLsn >= table.snapshotLsn ? table : undefined;
  }

  private applyRow(buffer: Buffer, at: number): Promise<void> | undefined {
    const table = this.tableToChange(pgoutput.readTableOid(buffer, at));
    if (!table) {
      this.open!.changes++;
      return undefined;
    }
    if (!table.format) return this.adoptRelation(table).then(() => this.applyRow(buffer, at));
    const { encoder } = table.format;
    const hasOld = pgoutput.readChange(buffer, at, this.before, this.after);
    const oldKey = hasOld ? encoder.writeKey(this.before, this.oldKey) : undefined;
    if (buffer[at] === TAG.delete) return this.finishRow(table, 'delete', oldKey);
    const newKey = encoder.writeKey(this.after, this.newKey);
    const operation = buffer[at] === TAG.insert ? 'insert' : 'update';
    const isKeyMoved = oldKey && !oldKey.equals(newKey);
    const goneKey = isKeyMoved ? oldKey : undefined;
    if (!this.after.hasUnchanged) return this.finishRow(table, operation, goneKey, newKey);
    return this.carry(table, oldKey ?? newKey).then((carry) =>
      this.finishRow(table, operation, goneKey, newKey, carry),
    );
  }

  private async carry(table: Streamed, key: Span): Promise<Carry> {
    return (await this.mirrorOf(table)).carryFrom(key);
  }

  private finishRow(table: Streamed, operation: Operation, goneKey?: Span, key?: Span, carry?: Carry): undefined {
    const open = this.open!;
    const { writer } = table;
    const { encoder, schemaId } = table.format!;
    const timeMs = Math.max(open.timeMs, table.snapshotTimeMs);
    const headers = this.capture.headers(operation, this.lsnText, this.idText);
    if (goneKey) writer.write(timeMs, goneKey, null, headers);
    if (key) writer.write(timeMs, key, encoder.encode(this.after, schemaId, carry), headers);
    open.changes++;
    this.count++;
    return undefined;
  }

  private async mirrorOf({ writer }: Streamed): Promise<Mirror> {
    // Carried values can make the records far larger than the messages.
    if (!writer.mirror || this.capture.isFull) await this.commit();
    return writer.mirror ?? this.capture.openMirror(writer);
  }

  /** It counts as one change. If it is cut short, the next run removes the keys that are left. */
  private async truncate(oids: readonly number[]): Promise<void> {
    const open = this.open!;
    for (const table of oids.flatMap((oid) => this.tableToChange(oid) ?? [])) {
      (await this.mirrorOf(table)).age();
      const timeMs = Math.max(open.timeMs, table.snapshotTimeMs);
      const headers = this.capture.headers('truncate', this.lsnText, this.idText);
      await this.capture.removeStale(table.writer, timeMs, headers, () => this.commit());
    }
    open.changes++;
  }

  private async adoptRelation(table: Streamed): Promise<void> {
    const { capture } = this;
    const { columns, identity } = table.relation!;
    const { config, keyNames, sqlName } = table.writer.source;
    const isIdentityWhole = identity.length === keyNames.length || identity.length === columns.length;
    if (!isIdentityWhole || !keyNames.every((name) => identity.includes(name))) {
      const problem = `the primary key or the replica identity of ${sqlName} has changed`;
      throw new EvertError(
        'TABLE_UNSUPPORTED',
        problem,
        'Give the connector a new name, so that it copies its tables again.',
      );
    }
    const encoder = new RowEncoder(config.name, columns, keyNames);
    const schemaId = await capture.registry.register(subjectOf(config.topic), encoder.schema);
    if (schemaId !== capture.cutOf(table.writer).schemaId) {
      capture.log(`the columns of ${sqlName} have changed, and its rows now have schema ${schemaId}`);
      capture.amend(table.writer, { schemaId, key: encoder.key });
    }
    table.format = { encoder, schemaId };
  }
}
