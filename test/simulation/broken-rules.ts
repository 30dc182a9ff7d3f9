// Safety rules, each with an edit that breaks it. The edit is made in the bundle, and never on the disk.
export const BROKEN_RULES = {
  /** The slot is told of changes that the log may never get. */
  'acknowledge-before-commit': {
    file: 'connectors/run-connector.ts',
    right: '() => parseLsn(lease.cut!.lsn!)',
    wrong: '() => parseLsn(capture.draft.lsn!)',
  },
  /** Each owner of a connector writes under an id of its own. */
  'skip-the-fence': {
    file: 'coordination/lease.ts',
    right: 'log.writer(context.names.internal(part.kind, versionedName(part)))',
    wrong: 'log.writer(context.names.internal(part.kind, versionedName(part), context.id))',
  },
  /** An event is joined with whatever its table has so far. */
  'ignore-the-cut': {
    file: 'runtime/lookups/lookup.ts',
    right: 'if (timeMs >= table.watermarkMs &&',
    wrong: 'if (table.watermarkMs < 0 &&',
  },
  /** A worker takes a task over without waiting for its last owner's transaction. */
  'take-over-unsettled': {
    file: 'runtime/member.ts',
    right: 'settled: true',
    wrong: 'settled: false',
  },
  /** A snapshot's row is written over a later change. */
  'copy-over-changes': {
    file: 'connectors/snapshots/snapshotter.ts',
    right: 'overlap.isEmpty ? read : overlap.update(key.text(), read)',
    wrong: 'read',
  },
  /** A connector that stopped within a transaction stores all of it again. */
  'forget-the-resume-point': {
    file: 'connectors/changes.ts',
    right: 'this.transaction.changes < this.storedChanges ? undefined : this.change(buffer, at)',
    wrong: 'this.change(buffer, at)',
  },
  /** A join of tables goes on with whatever state is on its disk. */
  'skip-the-restore': {
    file: 'runtime/task-states.ts',
    right: 'left() > 0 && !over.aborted',
    wrong: 'false',
  },
  /** An index commits wherever a fetch ends. */
  'index-between-cuts': {
    file: 'indexers/feed/boundaries.ts',
    right: 'writer && new LiveCut(context.log, context.feed(writer))',
    wrong: 'undefined',
  },
  /** An index stores its offsets before the documents that they stand for. */
  'checkpoint-before-documents': {
    file: 'indexers/feed/follower.ts',
    right: 'await this.write();\n    await this.writing;',
    wrong:
      'if (this.batch.length > 0) await this.writer.commit({ ...this.checkpoint, ready: false, offsets: [...this.offsets] }); await this.write(); await this.writing;',
  },

  // These bring back faults that the simulation has found.
  /** An owner that has been replaced gives up over what its successor has done. */
  'trust-a-zombie': {
    file: 'coordination/lease.ts',
    right: 'isTransient(refusal) && !isTransient(error) ? refusal : error',
    wrong: 'error',
  },
  /** A row of a join of tables that waits for an answer forgets what its output was made from. */
  'forget-the-standing-row': {
    file: 'joins/table-table/home.ts',
    right: "row === 'waiting' ? { sinceMs",
    wrong: 'false ? { sinceMs',
  },
  /** A row of a join of tables takes the time of its last change, though it is the first to show an earlier one. */
  'hide-the-earlier-change': {
    file: 'joins/table-table/home.ts',
    right: 'Math.min(timeMs, this.chores.pendingMs)',
    wrong: 'timeMs',
  },
  /** A join's table is compacted at once, under the feet of those that read it. */
  'compact-the-output-at-once': {
    file: 'config/topics.ts',
    right: 'historyMs: tuning.outputCompactionLagMs',
    wrong: 'historyMs: 0',
  },
  /** A follower that starts reads its topic's ends before the cut, and goes to the lesser. */
  'ends-before-the-cut': {
    file: 'indexers/feed/boundaries.ts',
    right: 'async first(log: Log): Promise<number[]> {',
    wrong:
      'async first(real) { const ranges = await real.ranges(this.topic); const log = { ranges: async () => ranges };',
  },
};
