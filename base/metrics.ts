/** Every metric, with what it means. A name that ends in `_total` is a counter. */
export const METRICS = {
  evert_join_events_total: 'Events that have had their effect, by outcome.',
  evert_join_misses_total: 'Lookups that found no row, by reason.',
  evert_join_marks_total: 'Marks that were put on events.',
  evert_join_lag_records: 'Offsets of the inputs that have not been joined.',
  evert_join_wait_seconds: 'How long the oldest waiting event has waited for a table.',
  evert_join_watermark_age_seconds: 'How far the tables are behind the clock.',
  evert_join_ready: 'Whether the worker has its assignment of tasks, and their tables are loaded.',
  evert_join_tasks: 'Tasks that are held, by role.',
  evert_join_cache_reads_total: 'Reads of rows, by whether the cache had them.',
  evert_join_restore_remaining_records: 'Changes that the local tables have yet to read.',
  evert_connector_changes_total: 'Changed rows that have been captured.',
  evert_connector_watermark_age_seconds: 'How far the last cut is behind the clock.',
  evert_connector_slot_retained_bytes: 'Write-ahead log that the slot keeps on the disk of Postgres.',
  evert_connector_copied_rows: 'Rows that a snapshot under way has copied.',
  evert_connector_dead_letters_total: 'Rows of outboxes that could not be made into events.',
  evert_archive_records_total: 'Records that have been archived, by whether they could be read.',
  evert_archive_files_total: 'Files that have been archived.',
  evert_archive_lag_records: 'Offsets of the topic that are not in the archive yet.',
  evert_archive_lost_offsets_total: 'Offsets that expired before they were archived.',
  evert_index_queries_total: 'Queries, by generation and outcome.',
  evert_index_query_seconds_total: 'Time that queries have taken, by generation.',
  evert_index_documents: 'Documents that a generation holds.',
  evert_index_rejected_total: 'Records that a generation has rejected.',
  evert_index_lag_records: 'Offsets that a generation knows of and has not reached.',
  evert_index_following: 'Whether a generation follows its topic.',
  evert_audit_differing_keys: 'Keys that differed in the last audit.',
  evert_audit_end_timestamp_seconds: 'When the last audit ended.',
  evert_audit_failures_total: 'Audits that could not be carried out.',
} as const;

/** One sample of a metric. */
export interface Reading {
  readonly name: keyof typeof METRICS;
  readonly labels: Readonly<Record<string, string | number>>;
  readonly value: number;
}

/** Collects the readings of this process's parts only when it is asked, so that metrics cost their loops nothing. */
export class Metrics {
  private readonly sources = new Set<() => readonly Reading[]>();

  /** Registers `source` for as long as `work` runs. */
  async during<T>(source: () => readonly Reading[], work: () => Promise<T>): Promise<T> {
    this.sources.add(source);
    return work().finally(() => this.sources.delete(source));
  }

  read(): Reading[] {
    return [...this.sources].flatMap((source) => source());
  }
}
