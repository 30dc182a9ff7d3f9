// The topics of a stream join's benchmark, and the loads that are timed on them.

import { strict as assert } from 'node:assert';
import { type Batch, keptTopic } from '../log/log.ts';
import { endOffsets } from '../log/offsets.ts';
import { subjectOf } from '../schema/registry.ts';
import { type Bench, PAGE_VIEW_SCHEMA, type Project } from './bench.ts';
import { GivenTables, writerOf } from './given-tables.ts';
import { type JoinData, type Load, PROFILE_SCHEMA, SCHEMA_IDS, TAKEN_FIELDS } from './join-data.ts';
import type { Sample, Subject } from './subject.ts';
import { awaitOffsets, checksumOf, Digest, visitRecords } from './topics.ts';

export const JOIN = 'enriched';

export interface FeedOptions {
  readonly cacheBytes: number;
  readonly compression?: string;
  readonly indexes?: object;
  readonly standbys?: number;
  /** The profiles are left for the caller to commit. */
  readonly startsEmpty?: boolean;
}

export class JoinFeed {
  private constructor(
    private readonly bench: Bench,
    readonly project: Project,
    private readonly data: JoinData,
    private readonly tables: GivenTables,
  ) {}

  /** Makes the topics, with the profiles in them. */
  static async open(
    bench: Bench,
    data: JoinData,
    { cacheBytes, compression = 'none', indexes, standbys, startsEmpty }: FeedOptions,
  ): Promise<JoinFeed> {
    const { partitions } = data.shape;
    const lookup = { viewer: { table: 'profiles', on: 'viewerId', fields: TAKEN_FIELDS } };
    const parts = {
      connectors: writerOf(['profiles'], partitions),
      streams: { views: { schema: PAGE_VIEW_SCHEMA, key: 'viewerId', time: 'timestamp', external: true } },
      joins: { [JOIN]: { stream: 'views', lookup, partitions, standbys, cache: `${Math.round(cacheBytes / 1024)}KB` } },
      indexes,
    };
    const project = await bench.project(parts, { compression });
    const { log, registry, config } = project.deployment;
    const tables = await GivenTables.open(bench, project, { profiles: PROFILE_SCHEMA }, partitions);
    for (const name of ['views', JOIN]) await log.ensureTopic(project.topic(name), keptTopic(partitions));
    const views = config.sources.get('views');
    assert(views.kind === 'stream');
    assert.equal(await registry.register(subjectOf('views'), views.schema), SCHEMA_IDS.view);

    const feed = new JoinFeed(bench, project, data, tables);
    await feed.commit([], startsEmpty ? [] : data.snapshot, startsEmpty ? 1 : data.snapshotMs + 1);
    return feed;
  }

  commit(views: readonly Batch[], profiles: readonly Batch[], timeMs: number): Promise<void> {
    return this.tables.commit({ profiles, views }, timeMs);
  }

  /**
   * Times a running contender on a load, and checks what it wrote. Edited rows are checked only if it keeps history.
   */
  async time(subject: Subject, load: Load, keepsHistory: boolean): Promise<Sample> {
    const from = await endOffsets(this.bench.log, this.project.topic(JOIN));
    await this.commit(load.views, load.edits, load.endMs);
    const stop = subject.clock();
    await awaitOffsets(this.bench.log, subject, this.project.topic(JOIN), from, load.count);
    const sample = stop(load.count);
    await this.check(load, from, keepsHistory);
    return sample;
  }

  async check(load: Load, from: readonly number[], keepsHistory: boolean): Promise<void> {
    const found = { unedited: new Digest(), edited: new Digest() };
    const hasEdits = load.edits.length > 0;
    await visitRecords(this.bench.log, this.project.topic(JOIN), from, load.count, ({ key, value }) => {
      const isEdited = hasEdits && this.data.isEdited[Number(key!.text('latin1'))];
      found[isEdited ? 'edited' : 'unedited'].add(checksumOf(key!, value!));
    });
    assert.deepEqual(found.unedited, load.expected.unedited, 'the views of profiles that were not edited');
    if (keepsHistory) assert.deepEqual(found.edited, load.expected.edited, 'the views of edited profiles');
  }

  async close(): Promise<void> {
    this.tables.close();
    await this.project.remove();
  }
}
