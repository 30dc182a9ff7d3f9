// Stands in for the connector and the applications, so that a load can be released at one instant.
import { strict as assert } from 'node:assert';
import { DAY_MS, FOREVER_MS } from '../base/time.ts';
import { type ConnectorCut, TOMBSTONE_MS } from '../log/cuts.ts';
import type { Batch, Offsets, Position, Writer } from '../log/log.ts';
import { advance, endOffsets } from '../log/offsets.ts';
import { jsonBatch } from '../log/outbox.ts';
import { PROGRESS_FORMAT, PROGRESS_SETTINGS, type Progress } from '../log/progress.ts';
import { subjectOf } from '../schema/registry.ts';
import { Schema } from '../schema/schema.ts';
import { type JoinData, type Load, PROFILE_SCHEMA, SCHEMA_IDS, TAKEN_FIELDS } from './join-data.ts';
import { PAGE_VIEW_SCHEMA, type Project, type Stage } from './stage.ts';
import type { Sample, Subject } from './subject.ts';
import { awaitOffsets, checksumOf, Digest, visitRecords } from './topics.ts';

export const JOIN = 'enriched';
const HISTORY_MS = 7 * DAY_MS;

export interface FeedOptions {
  readonly cacheBytes: number;
  readonly compression?: string;
  readonly indexes?: object;
  readonly standbys?: number;
  /** The profiles are left for the caller to commit. */
  readonly startsEmpty?: boolean;
}

export class JoinFeed {
  private ends: Offsets;

  private constructor(
    private readonly stage: Stage,
    readonly project: Project,
    private readonly data: JoinData,
    private readonly writer: Writer,
  ) {
    this.ends = { [project.topic('profiles')]: Array(data.shape.partitions).fill(0) };
  }

  /** Makes the topics, with the profiles in them. */
  static async open(
    stage: Stage,
    data: JoinData,
    { cacheBytes, compression = 'none', indexes, standbys, startsEmpty }: FeedOptions,
  ): Promise<JoinFeed> {
    const { partitions } = data.shape;
    const lookup = { viewer: { table: 'profiles', on: 'viewerId', fields: TAKEN_FIELDS } };
    const parts = {
      // No database answers here, so a join that sent it a query would fail.
      connectors: { db: { postgres: '${NO_DATABASE}', tables: { profiles: { partitions } } } },
      streams: { views: { schema: PAGE_VIEW_SCHEMA, key: 'viewerId', time: 'timestamp', external: true } },
      joins: { [JOIN]: { stream: 'views', lookup, partitions, standbys, cache: `${Math.round(cacheBytes / 1024)}KB` } },
      indexes,
    };
    const project = await stage.project(parts, { compression });
    const { log, registry, site, config } = project.deployment;
    const compact = { kind: 'compact', lagMs: HISTORY_MS, tombstoneMs: TOMBSTONE_MS } as const;
    const keep = { kind: 'delete', retentionMs: FOREVER_MS } as const;
    for (const [name, cleanup] of Object.entries({ profiles: compact, views: keep, [JOIN]: keep })) {
      await log.ensureTopic(project.topic(name), { partitions, stamp: 'writer', cleanup });
    }
    await log.ensureTopic(site.feed({ kind: 'connector', name: 'db' }).topic, PROGRESS_SETTINGS);
    const views = config.sources.get('views');
    assert(views.kind === 'stream');
    const profile = await registry.register(subjectOf('profiles'), new Schema(JSON.stringify(PROFILE_SCHEMA)));
    assert.deepEqual({ profile, view: await registry.register(subjectOf('views'), views.schema) }, SCHEMA_IDS);

    const feed = new JoinFeed(stage, project, data, await stage.log.writer(project.topic('feed')));
    await feed.commit([], startsEmpty ? [] : data.snapshot, startsEmpty ? 1 : data.snapshotMs + 1);
    return feed;
  }

  /** One transaction holds the whole load, so its commit starts the clock. */
  async commit(views: readonly Batch[], rows: readonly Batch[], timeMs: number): Promise<void> {
    const into = (name: string, batches: readonly Batch[]): Batch[] =>
      batches.map((batch) => ({ ...batch, topic: this.project.topic(name) }));
    const { topic } = this.project.deployment.site.feed({ kind: 'connector', name: 'db' });
    const build = (ends: readonly Position[]): Buffer => {
      this.ends = advance(this.ends, ends);
      const cut = this.cutAt(timeMs);
      const progress: Progress<ConnectorCut> = {
        version: PROGRESS_FORMAT,
        writtenAtMs: 0,
        owner: '',
        state: 'stopped',
        cut,
      };
      return jsonBatch(topic, 'cut', progress).bytes;
    };
    await this.writer.commit([...into('profiles', rows), ...into('views', views)], { topic, partition: 0, build });
  }

  /** Times a running contender on a load, and checks what it wrote. One that keeps no history is spared edited rows. */
  async time(subject: Subject, load: Load, keepsHistory: boolean): Promise<Sample> {
    const from = await endOffsets(this.stage.log, this.project.topic(JOIN));
    await this.commit(load.views, load.edits, load.endMs);
    const stop = subject.clock();
    await awaitOffsets(this.stage.log, subject, this.project.topic(JOIN), from, load.count);
    const sample = stop(load.count);
    await this.check(load, from, keepsHistory);
    return sample;
  }

  async check(load: Load, from: readonly number[], keepsHistory: boolean): Promise<void> {
    const found = { unedited: new Digest(), edited: new Digest() };
    const hasEdits = load.edits.length > 0;
    await visitRecords(this.stage.log, this.project.topic(JOIN), from, load.count, ({ key, value }) => {
      const isEdited = hasEdits && this.data.isEdited[Number(key!.text('latin1'))];
      found[isEdited ? 'edited' : 'unedited'].add(checksumOf(key!, value!));
    });
    assert.deepEqual(found.unedited, load.expected.unedited, 'the views of profiles that were not edited');
    if (keepsHistory) assert.deepEqual(found.edited, load.expected.edited, 'the views of edited profiles');
  }

  async close(): Promise<void> {
    this.writer.close();
    await this.project.remove();
  }

  private cutAt(timeMs: number): ConnectorCut {
    const topic = this.project.topic('profiles');
    const table = {
      schemaId: SCHEMA_IDS.profile,
      key: [{ field: 'id', kind: 'integer' as const }],
      historyMs: HISTORY_MS,
      offsets: this.ends[topic]!,
      isLoaded: true,
      unknown: [],
    };
    return { captureId: topic, lsn: '0/1', timeMs, tables: { [topic]: table } };
  }
}
