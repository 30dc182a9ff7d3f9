// One lookup of the hot loop: which version of a row an event gets.
import { type ByteWriter, Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import type { JoinConfig, LookupConfig } from '../../config/config.ts';
import { MISS_REASONS, type MissReason } from '../../coordination/cuts.ts';
import { HEADER, type HeaderWriter } from '../../log/headers.ts';
import { NULL_BRANCH } from '../../sql/columns.ts';
import type { Version } from '../../store/version.ts';
import type { TableTask } from './table-task.ts';

const MARKS = ['before-history', 'unknown', 'lookahead', 'stale'] as const;
type Mark = (typeof MARKS)[number];

export type Outcome = 'found' | MissReason | 'must-wait';
export type History = Pick<TableTask, 'watermarkMs' | 'horizonMs' | 'isUnknown' | 'hasWaited' | 'rows'>;

export class Lookup {
  /** Of the last call. */
  mark: Mark | undefined;
  version: Version | undefined;
  private readonly labels: Readonly<Record<MissReason | Mark, Span>>;

  constructor(
    private readonly join: JoinConfig,
    private readonly config: LookupConfig,
  ) {
    const labels = [...MISS_REASONS, ...MARKS].map((word) => [word, Span.of(`${config.name}:${word}`)]);
    this.labels = Object.fromEntries(labels);
  }

  decide(table: History, key: Span, hash: number, timeMs: number, nowMs: number): Outcome {
    this.mark = undefined;
    if (timeMs >= table.watermarkMs && !this.givesUp(table, timeMs, nowMs)) return 'must-wait';
    const version = table.rows.find(key, hash, timeMs);
    this.version = version;
    const doubt = table.isUnknown(timeMs) ? 'unknown' : timeMs < table.horizonMs ? 'before-history' : undefined;
    if (doubt) {
      this.mark = doubt;
      if (this.join.beyondHistory === 'fail') throw this.beyondHistory(timeMs);
      if (this.join.beyondHistory === 'null') return 'beyond-history';
    }
    const isBorn = version.exists && (doubt !== undefined || timeMs >= version.fromMs);
    if (isBorn && version.row.length > 0) return 'found';
    const miss = isBorn ? 'deleted' : 'no-row';
    return this.config.lookaheadMs > 0 && !doubt ? this.lookAhead(table, key, hash, timeMs, nowMs, miss) : miss;
  }

  /** Appends the row or a null, with the headers that go with it. */
  write(outcome: Exclude<Outcome, 'must-wait'>, value: ByteWriter, headers: HeaderWriter): void {
    if (outcome !== 'null-key' && this.mark) headers.add(HEADER.mark, this.labels[this.mark]);
    if (outcome === 'found') value.span(this.version!.row);
    else {
      headers.add(HEADER.miss, this.labels[outcome]);
      value.byte(NULL_BRANCH);
    }
  }

  private givesUp(table: History, timeMs: number, nowMs: number): boolean {
    if (!table.hasWaited(timeMs, nowMs, this.join.maxWaitMs)) return false;
    this.mark = 'stale';
    return true;
  }

  private lookAhead(table: History, key: Span, hash: number, timeMs: number, nowMs: number, miss: MissReason): Outcome {
    const limitMs = timeMs + this.config.lookaheadMs;
    let version = this.version!;
    while (version.row.length === 0 && version.untilMs <= limitMs)
      version = table.rows.find(key, hash, version.untilMs);
    const isFound = version.row.length > 0 && version.fromMs <= limitMs;
    const decidedAtMs = isFound ? version.fromMs : limitMs;
    if (decidedAtMs >= table.watermarkMs && !this.givesUp(table, decidedAtMs, nowMs)) return 'must-wait';
    if (!isFound) return miss;
    this.mark ??= 'lookahead';
    this.version = version;
    return 'found';
  }

  private beyondHistory(timeMs: number): EvertError {
    return new EvertError(
      'BEYOND_HISTORY',
      `join ${this.join.name} has an event from ${new Date(timeMs).toISOString()}, and the log does not know ${this.config.table.name} at that time`,
      'Set beyondHistory to nearest or null, or start a new version later.',
    );
  }
}
