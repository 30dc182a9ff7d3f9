import { setImmediate } from 'node:timers/promises';
import { EvertError } from '../../base/errors.ts';
import { PROGRESS_EVERY_MS } from '../../base/logger.ts';
import { Bell, every, HOUR_MS, Pace, pause, SECOND_MS } from '../../base/time.ts';
import { tuning } from '../../base/tuning.ts';
import { TOMBSTONE_MS } from '../../coordination/cuts.ts';
import { FETCH_WAIT_MS, type Fetched, type Reader } from '../../log/log.ts';
import { furthest, lagBehind, positionsOf, requireRanges } from '../../log/offsets.ts';
import { RecordCursor } from '../../log/record-cursor.ts';
import { fetchPatiently } from '../../log/scan.ts';
import type {
  Backend,
  Checkpoint,
  DocumentChange,
  GenerationSpec,
  GenerationWriter,
  Reject,
} from '../backends/backend.ts';
import type { IndexDependencies } from '../backends/backends.ts';
import { firstShardKept } from '../backends/time-series.ts';
import type { Definition } from '../generations/definition.ts';
import { Boundaries } from './boundaries.ts';
import { DocumentSource } from './documents.ts';

const BYTES_A_WRITE = 4 * 2 ** 20;
const COUNT_EVERY_MS = 400;
const INSPECT_EVERY_MS = 4 * SECOND_MS;
const LINGER_MS = 25;
const REJECTS_KEPT = 50;

/** What a follower needs to know of its generation. */
export interface FollowedGeneration extends GenerationSpec {
  readonly definition: Definition;
  /** The identity that the topic had when the generation was created. */
  readonly source: string;
}

/** Keeps one generation level with its topic. It goes from one boundary to the next, and commits at each. */
export class Follower {
  /** The last that was committed. */
  checkpoint: Checkpoint = { offsets: [], ready: false, syncedAtMs: 0, rejected: 0, rejects: [] };
  documents = 0;
  /** How far it has read, and the boundary that it is reading up to. */
  offsets: number[] = [];
  goal: readonly number[] = [];
  /** Where its topic began. */
  starts: readonly number[] = [];
  /** Whether it has reached a boundary since it was last started. */
  isLevel = false;
  /** Documents a second, until it is ready. */
  pace = new Pace();

  private readonly source: DocumentSource;
  private readonly released = new Bell();
  private readonly isRejectNoticeDue = every(PROGRESS_EVERY_MS, { first: true });
  private limit: readonly number[] | undefined;
  private writer!: GenerationWriter;
  private batch: DocumentChange[] = [];
  private batchBytes = 0;
  /** The write that is under way while the next batch is read. */
  private writing: Promise<void> = Promise.resolve();
  private rejects = { rejected: 0, rejects: [] as readonly Reject[] };
  private committedAtMs = 0;
  /** Since when `documents` has been out of date, or 0. */
  private uncountedSinceMs = 0;

  constructor(
    private readonly dependencies: IndexDependencies,
    private readonly generation: FollowedGeneration,
  ) {
    this.source = new DocumentSource(dependencies.registry, generation.definition);
  }

  /** Makes it go to exactly this boundary and stay there. Undefined lets it go on. */
  holdAt(boundary: readonly number[] | undefined): void {
    this.limit = boundary;
    this.released.ring();
  }

  async run(signal: AbortSignal): Promise<void> {
    const { context, backends } = this.dependencies;
    const { definition } = this.generation;
    await this.assertSameTopic();
    const backend = await backends.get(definition.backend);
    await this.open(backend, signal);
    const reader = context.log.reader();
    let boundaries: Boundaries | undefined;
    try {
      boundaries = await Boundaries.of(context, definition);
      await this.follow(backend, reader, boundaries, signal);
    } finally {
      this.isLevel = false;
      reader.close();
      boundaries?.close();
      await this.writing.catch(() => undefined);
      await this.writer.close();
    }
  }

  private async open(backend: Backend, signal: AbortSignal): Promise<void> {
    const { generation } = this;
    this.writer = await backend.open(generation, signal);
    const syncedAtMs = this.writer.checkpoint?.syncedAtMs ?? Date.now();
    if (generation.definition.kind === 'table' && Date.now() - syncedAtMs > TOMBSTONE_MS) {
      this.log('is so far behind that it may have missed a delete, and is built again');
      await this.writer.close();
      await backend.drop(generation);
      this.writer = await backend.open(generation, signal);
    }
    this.checkpoint = this.writer.checkpoint ?? {
      offsets: [],
      ready: false,
      syncedAtMs: Date.now(),
      rejected: 0,
      rejects: [],
    };
    this.rejects = { rejected: this.checkpoint.rejected, rejects: this.checkpoint.rejects };
    [this.batch, this.batchBytes, this.writing, this.committedAtMs] = [[], 0, Promise.resolve(), Date.now()];
  }

  private async follow(backend: Backend, reader: Reader, boundaries: Boundaries, signal: AbortSignal): Promise<void> {
    const { topic } = this.generation.definition;
    const ranges = await requireRanges(this.dependencies.context.log, topic);
    this.starts = ranges.map(({ start }) => start);
    this.offsets = ranges.map(({ start }, partition) => this.checkpoint.offsets[partition] ?? start);
    this.documents = await this.writer.count();
    let [boundary, results] = [await boundaries.first(this.dependencies.context.log), [] as Fetched[]];
    for (const isInspectionDue = every(INSPECT_EVERY_MS); !signal.aborted; ) {
      this.goal = furthest(this.offsets, this.limit ?? boundary);
      await this.readToGoal(reader, results, boundaries.areEverywhere, signal);
      if (signal.aborted) return;
      await this.commit(true);
      this.isLevel = true;
      if (results.length > 0 && results.every(({ offset, next }) => next === offset) && isInspectionDue())
        await this.inspect(backend);
      await pause(LINGER_MS, signal);
      while (this.limit && lagBehind(this.offsets, this.limit) === 0 && !signal.aborted)
        await this.released.wait(FETCH_WAIT_MS);
      const positions = positionsOf(topic, this.offsets);
      results = await (this.uncountedSinceMs
        ? reader.fetch(positions, FETCH_WAIT_MS)
        : fetchPatiently(reader, positions, signal));
      boundary = await boundaries.next(this.offsets, results, signal);
    }
  }

  private async readToGoal(
    reader: Reader,
    inHand: Fetched[],
    mayStopAnywhere: boolean,
    signal: AbortSignal,
  ): Promise<void> {
    const { topic } = this.generation.definition;
    for (let results = inHand; !signal.aborted; ) {
      const reached = [...this.offsets];
      for (const { partition, next } of results) reached[partition] = next;
      const behind = positionsOf(topic, reached).filter(({ partition, offset }) => offset < this.goal[partition]!);
      // The broker works on the next fetch while we work on this one.
      const fetching = behind.length > 0 ? fetchPatiently(reader, behind, signal) : undefined;
      fetching?.catch(() => undefined);
      for (const fetched of results) await this.take(fetched, mayStopAnywhere, signal);
      if (!fetching) return;
      results = await fetching;
      if (results.every(({ offset, next }) => next === offset)) await this.assertSameTopic();
    }
  }

  private async take(fetched: Fetched, mayStopAnywhere: boolean, signal: AbortSignal): Promise<void> {
    const { partition, offset, next, topic } = fetched;
    const until = this.goal[partition]!;
    if (fetched.expired)
      this.log(`lacks offsets ${offset} to ${next - 1} of ${topic}, partition ${partition}: they have expired`);
    this.source.firstShard = firstShardKept(this.generation.timeSeries, Date.now());
    const countMax = Math.min(tuning.documentsPerWrite, this.checkpoint.ready ? Infinity : this.pace.portion);
    for (const record = new RecordCursor(fetched); record.next() && record.offset < until; ) {
      const outcome = this.source.read(record);
      if (outcome === 'needs-schema') {
        await this.source.loadSchema(record);
        record.putBack();
        continue;
      }
      const { document, problem } = outcome;
      if (document) this.batch.push(document);
      if (problem) this.reject({ id: document?.id, partition, offset: record.offset, reason: problem.reason });
      this.batchBytes += record.raw.length;
      if (this.batch.length < countMax && this.batchBytes < BYTES_A_WRITE) continue;
      this.offsets[partition] = record.offset + 1;
      await this.handOver(mayStopAnywhere, signal);
      if (signal.aborted) return;
    }
    this.offsets[partition] = Math.max(offset, Math.min(next, until));
  }

  private async handOver(mayStopAnywhere: boolean, signal: AbortSignal): Promise<void> {
    const [{ ready }, count] = [this.checkpoint, this.batch.length];
    await this.write();
    const mayCommit = !ready || (mayStopAnywhere && !this.limit);
    if (mayCommit && Date.now() - this.committedAtMs > tuning.buildCommitEveryMs) await this.commit(false);
    if (!ready) await this.pace.after(count, signal);
    await setImmediate();
  }

  /** Returns once the write is under way. */
  private async write(): Promise<void> {
    const { batch } = this;
    [this.batch, this.batchBytes] = [[], 0];
    if (batch.length === 0) return;
    await Promise.all([this.writing, this.assertSameTopic()]);
    this.uncountedSinceMs ||= Date.now();
    this.writing = this.writer.write(batch).then((rejects) => {
      for (const reject of rejects) this.reject(reject);
    });
    this.writing.catch(() => undefined); // The next write or commit reports it.
  }

  private async commit(isAtGoal: boolean): Promise<void> {
    await this.write();
    await this.writing;
    const { checkpoint, offsets, uncountedSinceMs } = this;
    const ready = checkpoint.ready || isAtGoal;
    const syncedAtMs = isAtGoal ? Date.now() : checkpoint.syncedAtMs;
    if (uncountedSinceMs && (!this.isLevel || Date.now() - uncountedSinceMs > COUNT_EVERY_MS))
      [this.documents, this.uncountedSinceMs] = [await this.writer.count(), 0];
    const hasMoved = lagBehind(checkpoint.offsets, offsets) > 0 || checkpoint.offsets.length === 0;
    const { timeSeries } = this.generation;
    // A back end drops the shards that have expired by the time in the checkpoint.
    const isExpiring = firstShardKept(timeSeries, syncedAtMs) > firstShardKept(timeSeries, checkpoint.syncedAtMs);
    if (!hasMoved && !isExpiring && ready === checkpoint.ready && syncedAtMs - checkpoint.syncedAtMs < HOUR_MS) return;
    const next: Checkpoint = { offsets: [...offsets], ready, syncedAtMs, ...this.rejects };
    await this.writer.commit(next);
    [this.checkpoint, this.committedAtMs] = [next, Date.now()];
    if (isExpiring) this.documents = await this.writer.count();
  }

  /** With nothing to write, no failed write would tell that the topic or the data has gone. */
  private async inspect(backend: Backend): Promise<void> {
    await this.assertSameTopic();
    if (!backend.isLocal && !(await backend.checkpoint(this.generation)))
      throw new EvertError('BACKEND_UNREACHABLE', 'its data has gone from the back end', 'It is built again.');
  }

  /** An offset is a document's version, and one of another topic would be taken for a replay. */
  private async assertSameTopic(): Promise<void> {
    const { index, source, definition } = this.generation;
    if ((await this.dependencies.context.log.identity(definition.topic)) === source) return;
    const problem = `topic ${definition.topic} has been deleted, re-created or given more partitions`;
    throw new EvertError('TOPIC_MISMATCH', problem, `Run \`evert index rebuild ${index}\`, and cut over.`);
  }

  private reject(reject: Reject): void {
    const { rejected, rejects } = this.rejects;
    this.rejects = {
      rejected: rejected + 1,
      rejects: [...rejects.slice(1 - REJECTS_KEPT), { ...reject, id: reject.id?.slice(0, 200) }],
    };
    if (!this.isRejectNoticeDue()) return;
    const { offset, partition, reason } = reject;
    this.log(
      `leaves out the record at offset ${offset} of ${this.generation.definition.topic}, partition ${partition}: ${reason}`,
    );
  }

  private log(message: string): void {
    this.dependencies.context.logger(this.generation.index, `generation ${this.generation.number} ${message}`);
  }
}
