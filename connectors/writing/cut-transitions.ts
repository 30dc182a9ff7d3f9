// The steps by which a table's entry in the cut enters and leaves a snapshot, as pure functions.
import { randomUUID } from 'node:crypto';
import { FOREVER_MS } from '../../base/time.ts';
import type { UnknownSpan } from '../../coordination/cuts.ts';
import { type CapturedTable, REREAD_LENGTH_MAX } from '../capture-cut.ts';
import type { UnknownScope } from '../catalog/drift.ts';

/** Every cut repeats the unknown spans, so beyond this number the two oldest are merged. */
const SPANS_MAX = 16;

/** Begins a snapshot, or starts the present one over. It reads every row, so no rereads are left to do. */
export function withSnapshot(table: CapturedTable, rowsPerSecond = table.copy?.rowsPerSecond): CapturedTable {
  return { ...table, wanted: undefined, copy: { id: randomUUID(), rows: 0, rowsPerSecond } };
}

/** Opens an unknown span, and begins the snapshot whose end will close it. */
export function withUnknownSpan(table: CapturedTable, scope: UnknownScope, fromMs: number): CapturedTable {
  const areRowsUnknown = table.unknown.some(([, untilMs, fields]) => untilMs === FOREVER_MS && !fields);
  if (scope.length === 0 || areRowsUnknown) return withSnapshot(table);
  const span: UnknownSpan = scope === 'rows' ? [fromMs, FOREVER_MS] : [fromMs, FOREVER_MS, scope];
  const unknown = [...table.unknown, span];
  if (unknown.length > SPANS_MAX) {
    const oldest = unknown.splice(0, 2);
    unknown.unshift([Math.min(...oldest.map(([from]) => from)), Math.max(...oldest.map(([, until]) => until))]);
  }
  return withSnapshot({ ...table, unknown });
}

/** Closes the open unknown spans at `timeMs`. */
export function withSnapshotEnded(table: CapturedTable, timeMs: number): CapturedTable {
  const unknown = table.unknown.map(([fromMs, untilMs, ...fields]): UnknownSpan => {
    return [fromMs, untilMs === FOREVER_MS ? timeMs : untilMs, ...fields];
  });
  return { ...table, copy: undefined, isLoaded: true, unknown };
}

/** Adds keys to reread. If they do not fit in a cut, the table gets a snapshot in their place. */
export function withRereads(table: CapturedTable, keys: readonly string[]): CapturedTable {
  const wanted = [...new Set([...(table.wanted ?? []), ...keys])];
  return wanted.join().length > REREAD_LENGTH_MAX ? withSnapshot(table) : { ...table, wanted };
}

/** A longer history does not bring back the versions that were compacted under the shorter one, so they are unknown. */
export function withHistory(table: CapturedTable, historyMs: number): CapturedTable {
  if (historyMs <= table.historyMs) return { ...table, historyMs };
  return { ...table, historyMs, unknown: [[0, Date.now() - table.historyMs], ...table.unknown] };
}
