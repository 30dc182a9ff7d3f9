// Writes the archived events of a range of time into a stream, each of them once.
import assert from 'node:assert/strict';
import { ByteWriter, Span } from '../base/bytes.ts';
import { digest } from '../base/digest.ts';
import { EvertError } from '../base/errors.ts';
import { formatCount } from '../base/format.ts';
import { PROGRESS_EVERY_MS } from '../base/logger.ts';
import { every } from '../base/time.ts';
import type { ArchiveConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import { Lease } from '../coordination/lease.ts';
import { HeaderWriter } from '../log/headers.ts';
import type { EventEncoder } from '../runtime/event-encoder.ts';
import { addReplayStamp, REPLAY_HEADER } from '../schema/event-stamp.ts';
import { type Projection, projection } from '../schema/projection.ts';
import type { Schema } from '../schema/schema.ts';
import { type ArchivedRecord, ArchiveReader } from './archive-reader.ts';
import { restoreHeaders } from './envelope.ts';
import { type FileEntry, listSegments, type Segment } from './manifests.ts';
import { mapConcurrently, type ObjectStore } from './object-store.ts';
import { withObjectStore } from './open-store.ts';

const COMMIT_BYTES = 4 * 2 ** 20;
/** A cut remembers this many replays that were interrupted, and forgets the oldest. */
const UNFINISHED_MAX = 100;

/** The range includes its start, and not its end. */
export interface TimeRange {
  readonly fromMs: number;
  readonly untilMs: number;
}

export interface ReplayCounts {
  readonly events: number;
  /** Records of the range that could not be read as events, and are left out. */
  readonly unreadable: number;
  /** How many gaps the archive has that may hide records of the range. */
  readonly gaps: number;
}

/**
 * Every event up to this record has been stored. Records are replayed in the order of segment, partition and offset.
 */
interface ReplayPosition {
  /** The number of the segment. */
  readonly number: number;
  readonly partition: number;
  readonly offset: number;
  readonly events: number;
}

/** The position of each unfinished replay, under a digest of its archive, its stream and its range. */
type ReplayCut = Readonly<Record<string, ReplayPosition>>;

/** Stores the range's events in the encoder's stream. After an interruption, the same call stores the rest. */
export async function replayRange(
  context: PartContext,
  archive: ArchiveConfig,
  encoder: EventEncoder,
  range: TimeRange,
  stop: AbortSignal,
): Promise<ReplayCounts> {
  let counts: ReplayCounts | undefined;
  await Lease.hold<ReplayCut>(context, { kind: 'replay', name: archive.name }, stop, (lease) =>
    withObjectStore(archive, lease.signal, async (store) => {
      counts = await new Replay(context, archive, store, encoder, range, lease).run();
    }),
  );
  if (counts) return counts;
  throw new EvertError('INTERRUPTED', 'stopped before the end', 'Run the same command, and it goes on from there.');
}

class Replay {
  private readonly reader: ArchiveReader;
  private readonly job: string;
  private readonly projections = new Map<Schema, Projection>();
  private readonly body = new ByteWriter();
  private readonly headers = new HeaderWriter();
  private readonly isReportDue = every(PROGRESS_EVERY_MS);
  private position: ReplayPosition;
  private counts = { unreadable: 0, gaps: 0 };

  constructor(
    private readonly context: PartContext,
    private readonly archive: ArchiveConfig,
    private readonly store: ObjectStore,
    private readonly encoder: EventEncoder,
    private readonly range: TimeRange,
    private readonly lease: Lease<ReplayCut>,
  ) {
    this.reader = new ArchiveReader(archive, store, context.logger);
    this.job = `job-${digest([archive.to, encoder.stream.topic, range.fromMs, range.untilMs])}`;
    this.position = lease.cut?.[this.job] ?? { number: -1, partition: 0, offset: 0, events: 0 };
  }

  async run(): Promise<ReplayCounts> {
    const { fromMs, untilMs } = this.range;
    const all = await listSegments(this.store);
    if (all.length === 0) {
      const fix = `Check \`to\`, or start it with \`evert run ${this.archive.name}\`.`;
      throw new EvertError('ARCHIVE_REFUSED', `there is no archive at ${this.archive.to}`, fix);
    }
    await this.warnOfGaps(all);
    const chosen = all.filter((segment) => segment.fromMs < untilMs && segment.untilMs > fromMs);
    await this.check(chosen);
    const { number, events } = this.position;
    if (events > 0) this.log(`going on after the ${formatCount(events)} events that were replayed before`);
    for (const segment of chosen) if (segment.number >= number) await this.replaySegment(segment);
    await this.commit(undefined);
    await this.lease.settle();
    return { events: this.position.events, ...this.counts };
  }

  /** The times of lost records are not known, so a gap between segments only warns, and does not stop the replay. */
  private async warnOfGaps(all: readonly Segment[]): Promise<void> {
    for (const [at, segment] of all.entries()) {
      const before = all[at - 1];
      if (segment.number === (before?.number ?? -1) + 1) continue;
      const { topic, from } = await this.reader.manifest(segment);
      const until = before ? (await this.reader.manifest(before)).until : [];
      const lacking = from.flatMap((offset, partition) => {
        const first = until[partition] ?? 0;
        return first < offset ? `${first} to ${offset - 1} of partition ${partition}` : [];
      });
      if (lacking.length === 0) continue;
      this.counts.gaps++;
      this.log(`warning: the archive lacks offsets of ${topic}, whose times are not known: ${lacking.join(', ')}`);
    }
  }

  /** Finds a missing file, or a schema that the stream cannot take, before anything is stored. */
  private async check(segments: readonly Segment[]): Promise<void> {
    const schemas = new Set<string>();
    for (const segment of segments) {
      const files = (await this.reader.manifest(segment)).files.filter(this.overlaps);
      const areThere = await mapConcurrently(files, (file) => this.reader.isThere(file));
      for (const [at, file] of files.entries()) {
        if (!areThere[at]) this.counts.gaps++;
        else if (!file.schema) this.counts.unreadable += (await this.recordsOf([file])).length;
        else if (!schemas.has(file.schema)) {
          for (const { origin } of (await this.recordsOf([file])).slice(0, 1)) {
            this.projectionFrom(origin.schema!);
            schemas.add(file.schema);
          }
        }
      }
    }
  }

  private async replaySegment(segment: Segment): Promise<void> {
    const { encoder, body, headers, archive, position: start } = this;
    const { number } = segment;
    const manifest = await this.reader.manifest(segment);
    const archiveId = Span.of(manifest.archiveId);
    const files = manifest.files.filter((file) => file.schema && this.overlaps(file));
    for (const { envelope, origin } of await this.recordsOf(files)) {
      const { id, timeMs, partition, offset, key, raw, event } = envelope;
      const isStored = partition === start.partition ? offset <= start.offset : partition < start.partition;
      if (number === start.number && isStored) continue;
      if (!this.projectionFrom(origin.schema!)(event!, body.clear())) {
        const problem = `the event from offset ${offset} of partition ${partition} has a value that ${encoder.stream.name} cannot hold`;
        throw new EvertError('BAD_SCHEMA', problem, "Give the stream's decimals and times the archive's precision.");
      }
      addReplayStamp(restoreHeaders(envelope, headers), timeMs, id).add(REPLAY_HEADER.archive, archiveId);
      // JSON goes back as it came, with any fields that the schema lacks.
      encoder.addRecord(body, timeMs, headers, key, encoder.stream === archive.from ? raw : null);
      this.position = { number, partition, offset, events: this.position.events + 1 };
      if (encoder.builder.sizeBytes >= COMMIT_BYTES) await this.commit(this.position);
    }
    this.lease.signal.throwIfAborted();
  }

  private readonly overlaps = ({ firstMs, lastMs }: FileEntry): boolean =>
    firstMs < this.range.untilMs && lastMs >= this.range.fromMs;

  private async recordsOf(files: readonly FileEntry[]): Promise<ArchivedRecord[]> {
    const { fromMs, untilMs } = this.range;
    return (await this.reader.read(files)).filter(({ envelope: { timeMs } }) => timeMs >= fromMs && timeMs < untilMs);
  }

  private projectionFrom(schema: Schema): Projection {
    if (!this.projections.has(schema)) this.projections.set(schema, projection(schema, this.encoder.stream.schema));
    return this.projections.get(schema)!;
  }

  /** With no position, the replay is over, and the cut forgets it. */
  private async commit(position: ReplayPosition | undefined): Promise<void> {
    const { lease, job } = this;
    lease.signal.throwIfAborted();
    const others = Object.entries(lease.cut ?? {}).filter(([other]) => other !== job);
    const cut = Object.fromEntries(others.slice(1 - UNFINISHED_MAX));
    if (position) {
      assert(position.events > (lease.cut?.[job]?.events ?? 0), "a replay's position must move forward");
      cut[job] = position;
    }
    await lease.commit(this.encoder.builder.take(), () => cut);
    if (this.isReportDue()) this.log(`${formatCount(this.position.events)} events replayed so far`);
  }

  private log(message: string): void {
    this.context.logger(this.archive.name, message);
  }
}
