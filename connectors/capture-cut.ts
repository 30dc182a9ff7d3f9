// What a connector keeps in its cut for itself, beside what readers rely on.
import { randomUUID } from 'node:crypto';
import { FOREVER_MS } from '../base/time.ts';
import type { ConnectorCut, TableCut, UnknownSpan } from '../coordination/cuts.ts';
import type { Shape } from './catalog/shape.ts';

/** A snapshot under way. */
export interface Snapshot {
  readonly id: string;
  readonly rows: number;
  readonly rowsPerSecond?: number;
  /** Where the topic ended as it began. A key with no later record has gone from the table. */
  readonly since?: readonly number[];
  /** The last key that has been copied. */
  readonly after?: string;
  readonly isRead?: boolean;
}

export interface CapturedTable extends TableCut {
  readonly shape: Shape;
  /** Changes that committed before this are of another table, or another key. */
  readonly fromLsn: string;
  readonly copy?: Snapshot;
  /** Keys whose rows must be read again. */
  readonly wanted?: readonly string[];
}

export interface CaptureCut extends ConnectorCut {
  readonly tables: Readonly<Record<string, CapturedTable>>;
  /** The OID of the publication that the slot began with. */
  readonly publication?: number;
  /** How many of the connector's requests have been taken up. */
  readonly requests: number;
}

/** What the log cannot know until a table has been copied again: whole rows, or these fields. */
export type UnknownScope = 'rows' | readonly string[];

/** Every cut repeats them, so their number and size are kept small. */
const SPANS_MAX = 16;
export const REREAD_LENGTH_MAX = 32_000;

export function newCut(): CaptureCut {
  return { captureId: randomUUID(), lsn: null, timeMs: 0, tables: {}, requests: 0 };
}

export function isBusy({ copy, wanted }: CapturedTable): boolean {
  return copy !== undefined || wanted !== undefined;
}

/** Begins a snapshot, or the present one anew. */
export function withSnapshot(table: CapturedTable, rowsPerSecond = table.copy?.rowsPerSecond): CapturedTable {
  return { ...table, wanted: undefined, copy: { id: randomUUID(), rows: 0, rowsPerSecond } };
}

/** The end of the snapshot closes the span. */
export function withUnknownSpan(table: CapturedTable, doubt: UnknownScope, fromMs: number): CapturedTable {
  const isCovered = table.unknown.some(([, untilMs, fields]) => untilMs === FOREVER_MS && !fields);
  if (doubt.length === 0 || isCovered) return withSnapshot(table);
  const span: UnknownSpan = doubt === 'rows' ? [fromMs, FOREVER_MS] : [fromMs, FOREVER_MS, doubt];
  const unknown = [...table.unknown, span];
  if (unknown.length > SPANS_MAX) {
    const oldest = unknown.splice(0, 2);
    unknown.unshift([Math.min(...oldest.map(([from]) => from)), Math.max(...oldest.map(([, until]) => until))]);
  }
  return withSnapshot({ ...table, unknown });
}

export function withSnapshotEnded(table: CapturedTable, timeMs: number): CapturedTable {
  const unknown = table.unknown.map(([fromMs, untilMs, ...fields]): UnknownSpan => {
    return [fromMs, untilMs === FOREVER_MS ? timeMs : untilMs, ...fields];
  });
  return { ...table, copy: undefined, isLoaded: true, unknown };
}

/** Too many keys make a snapshot. */
export function withRereads(table: CapturedTable, keys: readonly string[]): CapturedTable {
  const wanted = [...new Set([...(table.wanted ?? []), ...keys])];
  return wanted.join().length > REREAD_LENGTH_MAX ? withSnapshot(table) : { ...table, wanted };
}
