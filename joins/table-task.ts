import { ByteWriter, Span } from '../base/bytes.ts';
import { EvertError } from '../base/errors.ts';
import type { ConnectorCut, TableCut } from '../log/cuts.ts';
import type { Fetched } from '../log/log.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { bodyOf, schemaIdOf } from '../schema/frame.ts';
import type { Projection } from '../schema/projection.ts';
import { type BySchema, MALFORMED, Unreadable } from '../schema/registry.ts';
import type { TableStore } from '../store/table-store.ts';

/** The index of the second branch of a union, as Avro writes it. */
const PRESENT = 2;

/** One partition of a lookup's table, and the times for which it can answer. */
export class TableTask {
  /** The store has every change earlier than this. */
  watermarkMs = -Infinity;
  /** The broker may have compacted away versions from before this. */
  horizonMs = 0;
  private unknown: TableCut['unknown'] = [];
  /** The cut that the store is heading for. Always aiming at the newest, a busy table would never reach one. */
  private target: ConnectorCut | undefined;
  private readonly row = new ByteWriter();

  constructor(
    readonly topic: string,
    readonly partition: number,
    readonly store: TableStore,
    private readonly projections: BySchema<Projection>,
  ) {}

  /** Whether the store has rows to read before its next cut counts. */
  get isBehind(): boolean {
    return this.target !== undefined;
  }

  isUnknown(timeMs: number): boolean {
    for (const span of this.unknown) if (timeMs >= span[0] && timeMs < span[1]) return true;
    return false;
  }

  /** Stores each row as the very bytes that the join appends to an event. */
  async apply(fetched: Fetched): Promise<void> {
    const { store, row, projections } = this;
    if (fetched.next < store.offset) return;
    const body = new Span();
    for (const record = new RecordCursor({ ...fetched, offset: store.offset }); record.next(); ) {
      const { key, value } = record;
      if (!key) throw unreadableRow(record, 'it has no key');
      row.clear();
      if (value) {
        const schemaId = schemaIdOf(value);
        const project = projections.get(schemaId) ?? (await projections.load(schemaId));
        if (project instanceof Unreadable) throw unreadableRow(record, project.reason);
        if (!project(bodyOf(value, body), row.byte(PRESENT))) throw unreadableRow(record, MALFORMED.reason);
      }
      store.change(key, record.timeMs, row);
    }
    await store.save(fetched.next, fetched.next >= fetched.readableEnd);
  }

  /** Takes on the newest cut whose offset the store has reached. */
  advance(latest: ConnectorCut, nowMs: number): void {
    for (const cut of [this.target, latest]) {
      const table = cut?.tables[this.topic];
      if (!cut || !table?.snapshot) continue;
      this.target = this.store.offset < table.offsets[this.partition]! ? cut : undefined;
      if (this.target) return;
      this.watermarkMs = cut.timeMs;
      this.horizonMs = Math.max(this.horizonMs, nowMs - table.historyMs);
      this.unknown = table.unknown;
    }
  }
}

function unreadableRow(record: RecordCursor, reason: string): EvertError {
  const fix = "Only the connector may write to a table's topic. Capture the table under a new name.";
  return new EvertError('BAD_RECORD', `the row at ${record.place()} cannot be read: ${reason}`, fix);
}
