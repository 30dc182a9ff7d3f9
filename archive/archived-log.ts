// A view of the log in which an archived topic still has the records that retention has taken, at their own offsets.
import { ByteWriter, writeInt64 } from '../base/bytes.ts';
import { EvertError } from '../base/errors.ts';
import type { ArchiveConfig } from '../config/archives.ts';
import type { Config } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import { BASE_OFFSET_AT, BATCH_BYTES_MAX, offsetSpan, seal } from '../log/batch-format.ts';
import { HEADER, HeaderWriter } from '../log/headers.ts';
import type { Fetched, Log, Position, Reader } from '../log/log.ts';
import { RecordBatchBuilder } from '../log/record-batch-builder.ts';
import { addReplayStamp } from '../schema/event-stamp.ts';
import { startFrame } from '../schema/frame.ts';
import { type ArchiveCut, topicIdOf } from './archive-cut.ts';
import { type ArchivedRecord, ArchiveReader } from './archive-reader.ts';
import { restoreHeaders } from './envelope.ts';
import { listSegments, type Manifest, type Segment } from './manifests.ts';
import { openObjectStore } from './object-store.ts';
import type { ObjectStore } from './store.ts';

/** The records of one partition, as batches that a broker could have given. */
function batchesOf({ from }: ArchiveConfig, records: readonly ArchivedRecord[]): Buffer[] {
  const [outbox, batches] = [new RecordBatchBuilder(from.topic, 1, 8 * BATCH_BYTES_MAX), [] as Buffer[]];
  const [framed, headers] = [new ByteWriter(), new HeaderWriter()];
  let [base, next] = [0, 0];
  // An outbox numbers its records in a row, so it is emptied wherever the offsets skip.
  const endRun = (): void => {
    for (const { bytes } of outbox.take()) {
      writeInt64(bytes, BASE_OFFSET_AT, base);
      base += offsetSpan(bytes);
      batches.push(seal(bytes));
    }
  };
  for (const { envelope, origin } of records) {
    const { id, timeMs, offset, key, raw, event } = envelope;
    if (offset !== next) {
      endRun();
      base = offset;
    }
    restoreHeaders(envelope, headers);
    if (from.kind === 'stream') addReplayStamp(headers, timeMs, id);
    else headers.add(HEADER.id, id);
    const value = origin.schemaId === undefined ? raw : startFrame(framed, origin.schemaId).span(event!);
    outbox.add(0, timeMs, key, value, headers);
    next = offset + 1;
  }
  endRun();
  return batches;
}

/** Answers one reader's fetches of one topic's expired offsets. */
class Backfill {
  private readonly reader: ArchiveReader;
  private segments: readonly Segment[] = [];
  /** Where the last one was found. A reader mostly wants the next. */
  private hint = 0;

  constructor(
    context: PartContext,
    private readonly archive: ArchiveConfig,
    readonly store: ObjectStore,
  ) {
    this.reader = new ArchiveReader(archive, store, context.logger);
  }

  /** Serves the earliest instalment that is wanted, so that each is read once for all partitions. */
  async serve(expired: readonly Fetched[], cut: ArchiveCut): Promise<Fetched[]> {
    const isWanting = ({ partition, offset }: Position, { until }: Manifest): boolean =>
      offset < (until[partition] ?? 0);
    const isWanted = (manifest: Manifest): boolean => expired.some((fetched) => isWanting(fetched, manifest));
    let manifest = await this.find(isWanted);
    if (!manifest) {
      [this.segments, this.hint] = [await listSegments(this.store), 0];
      manifest = await this.find(isWanted);
    }
    if (!manifest && cut.staged)
      throw new EvertError(
        'ARCHIVE_UNREACHABLE',
        `archive ${this.archive.name} is being written`,
        'Check that it runs.',
      );
    if (!manifest) return expired.map((fetched) => this.skip(fetched, fetched.next));
    if (manifest.archiveId !== cut.archiveId)
      throw new EvertError('ARCHIVE_REFUSED', `${this.archive.to} holds another archive`, 'Correct `to`.');
    const { from, until, files } = manifest;
    const served = expired.filter((fetched) => isWanting(fetched, manifest));
    const early = served.filter(({ partition, offset }) => offset < from[partition]!);
    if (early.length > 0)
      return early.map((fetched) => this.skip(fetched, Math.min(fetched.next, from[fetched.partition]!)));
    const records = until.map((): ArchivedRecord[] => []);
    for (const record of await this.reader.read(files)) records[record.envelope.partition]!.push(record);
    return served.map((fetched) => {
      const batches = batchesOf(this.archive, records[fetched.partition]!);
      return { ...fetched, batches, next: until[fetched.partition]!, expired: false };
    });
  }

  private skip(fetched: Fetched, next: number): Fetched {
    const { topic, partition, offset } = fetched;
    this.reader.reportGap(
      `offsets ${offset} to ${next - 1} of ${topic}, partition ${partition}, which have left the log`,
    );
    return { ...fetched, next };
  }

  /** The first manifest that is wanted, as all those after it are. */
  private async find(isWanted: (manifest: Manifest) => boolean): Promise<Manifest | undefined> {
    let [low, high, found] = [0, this.segments.length, undefined as Manifest | undefined];
    for (const guesses = [this.hint, this.hint + 1]; low < high; ) {
      const at = guesses.find((guess) => guess >= low && guess < high) ?? (low + high) >> 1;
      const manifest = await this.reader.manifest(this.segments[at]!);
      if (isWanted(manifest)) [high, found] = [at, manifest];
      else low = at + 1;
    }
    this.hint = low;
    return found;
  }
}

class ArchivedTopics {
  constructor(
    private readonly context: PartContext,
    private readonly config: Config,
  ) {}

  /** It goes by the cuts, so it knows of an archive whose keys this process lacks, and asks no bucket. */
  async archiveOf(topic: string): Promise<{ name: string; cut: ArchiveCut } | undefined> {
    const { context, config } = this;
    for (const name of config.archives.names()) {
      const cut = (await context.feed<ArchiveCut>({ kind: 'archive', name }).refresh(context.log))?.cut;
      if (cut?.topic === topic && cut.topicId === (await topicIdOf(context.log, topic))) return { name, cut };
    }
    return undefined;
  }

  readonly ranges: Log['ranges'] = async (topic) => {
    const ranges = await this.context.log.ranges(topic);
    const isTrimmed = !topic.includes('_evert') && ranges?.some(({ start }) => start > 0);
    const found = isTrimmed && (await this.archiveOf(topic));
    return found ? ranges!.map(({ end }, partition) => ({ start: found.cut.starts[partition] ?? 0, end })) : ranges;
  };

  readonly reader: Log['reader'] = () => {
    const [reader, backfills, closing] = [
      this.context.log.reader(),
      new Map<string, Backfill>(),
      new AbortController(),
    ];
    const refill = async (topic: string, expired: Fetched[]): Promise<Fetched[]> => {
      const found = await this.archiveOf(topic);
      if (!found) return expired;
      if (!backfills.has(found.name)) {
        const archive = this.config.archives.get(found.name);
        backfills.set(found.name, new Backfill(this.context, archive, await openObjectStore(archive, closing.signal)));
      }
      return backfills.get(found.name)!.serve(expired, found.cut);
    };
    const fetch: Reader['fetch'] = async (...asked) => {
      const results = await reader.fetch(...asked);
      const [kept, expired] = [results.filter((one) => !one.expired), results.filter((one) => one.expired)];
      for (const topic of new Set(expired.map((one) => one.topic))) {
        const ofTopic = expired.filter((one) => one.topic === topic);
        kept.push(...(await refill(topic, ofTopic)));
      }
      return kept;
    };
    const close = (): void => {
      reader.close();
      closing.abort();
      for (const { store } of backfills.values()) store.close();
    };
    return { fetch, close };
  };
}

/** The site, with that view as its log. */
export function withArchives(context: PartContext, config: Config): PartContext {
  if (config.archives.names().length === 0) return context;
  const { ranges, reader } = new ArchivedTopics(context, config);
  const own = { ranges, reader };
  const log = new Proxy(context.log, {
    get: (real, name: keyof Log) => (name === 'ranges' || name === 'reader' ? own[name] : real[name]?.bind(real)),
  });
  return Object.assign(Object.create(context), { log });
}
