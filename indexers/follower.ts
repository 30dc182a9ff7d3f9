import { setImmediate } from 'node:timers/promises';
import { formatCount, PROGRESS_EVERY_MS } from '../base/logger.ts';
import { every, HOUR_MS, pause } from '../base/time.ts';
import { type GenerationCut, TOMBSTONE_MS } from '../log/cuts.ts';
import type { Fetched } from '../log/log.ts';
import { advance, lagBehind, positionsOf, requireRanges } from '../log/offsets.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { fetchPatiently } from '../log/scan.ts';
import type { Site } from '../log/site.ts';
import type { Registry } from '../schema/registry.ts';
import { type Document, DocumentSource, type Outcome } from './documents.ts';
import type { Generation } from './generations.ts';
import type { IndexFolder } from './sqlite/files.ts';
import { SqliteWriter } from './sqlite/writer.ts';

/** SQLite blocks the thread, so this is about how long a query waits behind a rebuild. */
const DOCUMENTS_A_WRITE = 4000;
/** Until a generation answers queries, its commits are far apart: each writes every page that it has touched. */
const BUILD_COMMIT_EVERY_MS = 5000;
const LINGER_MS = 25;

/** Keeps one generation level with its topic. */
export class Follower {
  private readonly writer: SqliteWriter;
  private readonly source: DocumentSource;
  private readonly isRejectNoticeDue = every(PROGRESS_EVERY_MS, { first: true });
  private readonly isBuildCommitDue = every(BUILD_COMMIT_EVERY_MS);
  private documents: Document[] = [];
  private offsets: number[] = [];
  /** Where the topic ended at the start. */
  private target: readonly number[] = [];
  private rejected: number;

  constructor(
    private readonly site: Site,
    registry: Registry,
    private readonly index: string,
    private readonly generation: Generation,
    folder: IndexFolder,
  ) {
    const { id, definition } = generation;
    this.source = new DocumentSource(registry, definition);
    this.writer = new SqliteWriter(folder.pathOf(id), definition);
    if (definition.kind === 'table' && Date.now() - this.writer.checkpoint.syncedAtMs > TOMBSTONE_MS) {
      this.log('is so far behind that it may have missed a delete, and is built again');
      this.writer.close();
      folder.removeGenerations((other) => other === id);
      this.writer = new SqliteWriter(folder.pathOf(id), definition);
    }
    this.rejected = this.writer.checkpoint.rejected;
  }

  get cut(): GenerationCut {
    const { offsets, documents, rejected, ready } = this.writer.checkpoint;
    return { offsets, documents, rejected, ready };
  }

  /** How far it is, while it catches up. */
  get progress(): string | undefined {
    const lag = lagBehind(this.offsets, this.target);
    if (lag === 0) return undefined;
    return `generation ${this.generation.number} has ${formatCount(this.cut.documents)} documents, and ${formatCount(lag)} records to go`;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { log } = this.site;
    const { topic } = this.generation.definition;
    const reader = log.reader();
    try {
      const ranges = await requireRanges(log, topic);
      this.target = ranges.map(({ end }) => end);
      this.offsets = ranges.map(({ start }, partition) => this.writer.checkpoint.offsets[partition] ?? start);
      for (let fetching = reader.fetch(positionsOf(topic, this.offsets), 0); !signal.aborted; ) {
        const results = await fetching;
        const hasBacklog = results.some(({ offset, next, readableEnd }) => next > offset && next < readableEnd);
        const following = positionsOf(
          topic,
          advance(
            { [topic]: this.offsets },
            results.map((fetched) => ({ ...fetched, offset: fetched.next })),
          )[topic]!,
        );
        // With a backlog, the broker works on the next fetch while we work on this one.
        if (hasBacklog) fetching = reader.fetch(following, 0);
        fetching.catch(() => undefined); // The last one is never awaited.
        for (const fetched of results) await this.take(fetched, signal);
        this.save(lagBehind(this.offsets, this.target) === 0);
        if (hasBacklog) continue;
        await pause(LINGER_MS, signal);
        fetching = fetchPatiently(reader, following, signal);
      }
    } finally {
      reader.close();
      this.writer.close();
    }
  }

  private async take(fetched: Fetched, signal: AbortSignal): Promise<void> {
    const { partition, offset, next, topic } = fetched;
    if (fetched.expired)
      this.log(`lacks offsets ${offset} to ${next - 1} of ${topic}, partition ${partition}: they have expired`);
    for (const record = new RecordCursor(fetched); record.next(); ) {
      if (signal.aborted) return;
      const outcome = this.source.read(record);
      if (outcome === 'needs-schema') {
        await this.source.loadSchema(record);
        record.putBack();
        continue;
      }
      this.add(record, outcome);
      this.offsets[partition] = record.offset + 1;
      if (this.documents.length < DOCUMENTS_A_WRITE) continue;
      this.save(false);
      await setImmediate();
    }
    this.offsets[partition] = next;
  }

  private add(record: RecordCursor, { document, problem }: Outcome): void {
    if (document) this.documents.push(document);
    if (!problem) return;
    this.rejected++;
    if (this.isRejectNoticeDue()) this.log(`leaves out the record at ${record.place()}: ${problem.reason}`);
  }

  private save(isCaughtUp: boolean): void {
    const { checkpoint } = this.writer;
    const ready = checkpoint.ready || isCaughtUp;
    const syncedAtMs = isCaughtUp ? Date.now() : checkpoint.syncedAtMs;
    const hasMoved = this.offsets.some((offset, partition) => offset !== checkpoint.offsets[partition]);
    if (!hasMoved && ready === checkpoint.ready && syncedAtMs - checkpoint.syncedAtMs < HOUR_MS) return;
    this.writer.write(this.documents);
    this.documents = [];
    if (ready || this.isBuildCommitDue())
      this.writer.commit({ offsets: [...this.offsets], rejected: this.rejected, ready, syncedAtMs });
  }

  private log(message: string): void {
    this.site.logger(this.index, `generation ${this.generation.number} ${message}`);
  }
}
