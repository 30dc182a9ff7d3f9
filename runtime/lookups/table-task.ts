import { FOREVER_MS, SECOND_MS } from '../../base/time.ts';
import { type ConnectorCut, isOvertaken, type TableCut } from '../../coordination/cuts.ts';
import type { PartName } from '../../coordination/progress.ts';
import type { Step } from '../../joins/plan.ts';
import type { Fetched, Position } from '../../log/log.ts';
import { RecordCursor } from '../../log/record-cursor.ts';
import type { TableStore } from '../../store/table-store.ts';
import { ByColumns } from './by-columns.ts';
import type { RowLoader } from './rows.ts';

/** Old versions take up at most this much more room than the history needs. */
const PRUNING_SHARE = 1 / 8;

/** One partition of a lookup's table, or all of them, and the times for which it can answer. */
export class TableTask {
  readonly rows: Pick<TableStore, 'find'>;
  /** The store has every change earlier than this. */
  watermarkMs = -Infinity;
  /** Versions from before this may be gone. */
  horizonMs = 0;
  /** The first event that could not be looked up, and when that was. */
  blocked: { readonly eventMs: number; readonly sinceMs: number } | undefined;
  private table: Pick<TableCut, 'unknown' | 'historyMs'> = { unknown: [], historyMs: FOREVER_MS };
  /** The cut that the store is heading for. Always aiming at the newest, a busy table would never reach one. */
  private target: ConnectorCut | undefined;
  /** By partition, whether its last fetch reached its end. One fetch need not answer for all of them. */
  private readonly atEnd = new Map<number, boolean>();

  constructor(
    readonly topic: string,
    readonly partitions: readonly number[],
    readonly store: TableStore,
    private readonly load: RowLoader,
    /** Undefined for a topic that has no cuts. */
    readonly connector: PartName | undefined,
    private readonly step: Step,
  ) {
    this.rows = step.lookup.by ? new ByColumns(store) : store;
  }

  private readonly holdsField = (field: string): boolean =>
    this.step.row.type.fields.some(({ name }) => name === field) ||
    this.step.matched.some((part) => part.field === field);

  /** Whether the store has rows to read before its next cut counts. */
  get isBehind(): boolean {
    return this.target !== undefined;
  }

  positions(): Position[] {
    return this.partitions.map((partition) => ({
      topic: this.topic,
      partition,
      offset: this.store.offsetOf(partition),
    }));
  }

  lagBehind(offsets: readonly number[]): number {
    return this.positions().reduce((lag, { partition, offset }) => lag + Math.max(0, offsets[partition]! - offset), 0);
  }

  isUnknown(timeMs: number): boolean {
    for (const span of this.table.unknown) if (timeMs >= span[0] && timeMs < span[1]) return true;
    return false;
  }

  /** Notes that an event must wait, and says whether that has gone on for too long. A restore is always waited for. */
  hasWaited(eventMs: number, nowMs: number, maxWaitMs: number): boolean {
    this.blocked ??= { eventMs, sinceMs: nowMs };
    return nowMs - this.blocked.sinceMs >= maxWaitMs && this.watermarkMs > -Infinity && !this.isBehind;
  }

  async apply(results: readonly Fetched[]): Promise<void> {
    const { store } = this;
    const own = results.filter(
      ({ topic, partition, next }) =>
        topic === this.topic && this.partitions.includes(partition) && next >= store.offsetOf(partition),
    );
    for (const fetched of own.filter(({ batches }) => batches.length > 0))
      await this.load(new RecordCursor({ ...fetched, offset: store.offsetOf(fetched.partition) }), store);
    for (const { partition, next, readableEnd } of own) this.atEnd.set(partition, next >= readableEnd);
    const isAtEnd = this.partitions.every((partition) => this.atEnd.get(partition));
    await store.save(Object.fromEntries(own.map(({ partition, next }) => [partition, next])), isAtEnd);
    const { historyMs } = this.table;
    if (historyMs < FOREVER_MS) await store.prune(this.horizonMs, Math.max(SECOND_MS, historyMs * PRUNING_SHARE));
  }

  /** Takes on the newest cut whose offsets the store has reached. */
  advance(latest: ConnectorCut, nowMs: number): void {
    for (const cut of [this.target, latest]) {
      const table = cut?.tables[this.topic];
      if (!cut || !table?.isLoaded) continue;
      // Under a captured table, the events that compaction has got ahead of are those before the horizon.
      const mayLackRows =
        this.connector?.kind === 'join' && isOvertaken(cut, nowMs) && [...this.atEnd.values()].includes(false);
      this.target = mayLackRows || this.lagBehind(table.offsets) > 0 ? cut : undefined;
      if (this.target) break;
      this.watermarkMs = cut.timeMs;
      this.horizonMs = Math.max(this.horizonMs, nowMs - table.historyMs);
      const unknown = table.unknown.filter(([, , fields]) => fields?.some(this.holdsField) ?? true);
      this.table = { unknown, historyMs: table.historyMs };
    }
    if (this.blocked && this.watermarkMs > this.blocked.eventMs) this.blocked = undefined;
  }

  /** With no cuts, all that can be known is that the store has reached where its topic ended at the start. */
  advanceTo(ends: readonly number[]): void {
    if (this.lagBehind(ends) > 0) return;
    this.watermarkMs = Infinity;
    this.blocked = undefined;
  }
}
