// Generated profiles, edits and views for the join benchmarks, and the output that a correct join gives for them.
// All of it is encoded by plain avsc, so that the check owes nothing to Evert's fast paths.

import { readFileSync } from 'node:fs';
import { crc32c } from '@node-rs/crc32';
import avro from 'avsc';
import { HOUR_MS } from '../base/time.ts';
import { Generator, type Profile } from '../examples/linkedin-wvmp/generate.ts';
import type { Batch } from '../log/log.ts';
import { PAGE_VIEW_SCHEMA } from './bench.ts';
import { Records } from './records.ts';
import { Digest } from './topics.ts';

export const TAKEN_FIELDS = ['name', 'title', 'company', 'industry'];
const COLUMNS = ['name', 'headline', 'title', 'company', 'industry', 'location'];
const texts = (names: readonly string[]) => names.map((name) => ({ name, type: ['null', 'string'], default: null }));

export const PROFILE_SCHEMA = {
  type: 'record',
  name: 'Row',
  fields: [{ name: 'id', type: 'long' }, ...texts(COLUMNS)],
};
export const PROFILE_TYPE = avro.Type.forSchema(PROFILE_SCHEMA as avro.Schema);
const VIEWER_TYPE = avro.Type.forSchema(['null', { type: 'record', name: 'Viewer', fields: texts(TAKEN_FIELDS) }]);
const VIEW_TYPE = avro.Type.forSchema(JSON.parse(readFileSync(PAGE_VIEW_SCHEMA, 'utf8')));

/** The order in which a new registry is given the two schemas. */
export const SCHEMA_IDS = { profile: 1, view: 2 };
const VIEWS_PER_EDIT = 100;

export interface JoinShape {
  readonly profiles: number;
  readonly views: number;
  readonly warmUpViews: number;
  readonly partitions: number;
  /** `skewed` gives half of the views to an eighth of the profiles. */
  readonly keys: 'skewed' | 'uniform';
}

/** Views, and the edits among them, to be released at once. */
export interface Load {
  readonly views: readonly Batch[];
  readonly edits: readonly Batch[];
  readonly count: number;
  readonly endMs: number;
  /** The right output, for the viewers who are never edited and for the others. */
  readonly expected: { readonly unedited: Digest; readonly edited: Digest };
}

export class JoinData {
  readonly snapshotMs = Date.now() - HOUR_MS;
  readonly snapshot: readonly Batch[];
  readonly warmUp: Load;
  readonly timed: Load;
  /** It holds a 1 at the id of each profile that is edited. */
  readonly isEdited: Uint8Array;
  private readonly generator = new Generator(7);
  private viewers: Buffer[] = [];
  private nowMs = this.snapshotMs + 2;

  constructor(readonly shape: JoinShape) {
    this.isEdited = new Uint8Array(shape.profiles + 1);
    const rows = new Records(shape.partitions, PROFILE_TYPE, SCHEMA_IDS.profile);
    for (let id = 1; id <= shape.profiles; id++) this.write(rows, this.snapshotMs, this.generator.profile(id));
    this.snapshot = rows.finish();
    this.warmUp = this.load(shape.warmUpViews, false);
    this.timed = this.load(shape.views, true);
  }

  pickViewer(): number {
    const { profiles, keys } = this.shape;
    if (keys === 'uniform') return this.generator.upTo(profiles);
    const rank = Math.floor(profiles * ((this.generator.upTo(2 ** 30) - 1) / 2 ** 30) ** 3);
    // A prime scatters the popular ones over the table.
    return ((rank * 7919) % profiles) + 1;
  }

  /**
   * Makes as many edits as there are profiles, and then a few views whose output shows that the edits have been read.
   */
  updates(of: 'one' | 'all'): Load {
    const { partitions, profiles } = this.shape;
    const edits = new Records(partitions, PROFILE_TYPE, SCHEMA_IDS.profile);
    const before = [...this.viewers];
    // Each edit has a millisecond of its own, so that every version is kept.
    for (let id = 1; id <= profiles; id++)
      this.write(edits, ++this.nowMs, this.generator.profile(of === 'all' ? id : 1));
    this.nowMs += 2;
    const load = { ...this.load(2000, false), edits: edits.finish() };
    this.viewers = before;
    return load;
  }

  private write(rows: Records, timeMs: number, profile: Profile): void {
    rows.add(profile.id, timeMs, profile);
    if (this.shape.views + this.shape.warmUpViews > 0) this.viewers[profile.id] = VIEWER_TYPE.toBuffer(profile);
  }

  /** Views have even milliseconds and edits odd ones, so that no contender has a tie to break. */
  private load(count: number, hasEdits: boolean): Load {
    const { generator, shape, isEdited } = this;
    const views = new Records(shape.partitions, VIEW_TYPE, SCHEMA_IDS.view);
    const edits = new Records(shape.partitions, PROFILE_TYPE, SCHEMA_IDS.profile);
    const toEdit = Array.from({ length: hasEdits ? count / VIEWS_PER_EDIT : 0 }, () => generator.upTo(shape.profiles));
    for (const id of toEdit) isEdited[id] = 1;
    const expected = { unedited: new Digest(), edited: new Digest() };
    for (let number = 1; number <= count; number++) {
      const viewerId = this.pickViewer();
      const view = { ...generator.view(shape.profiles, this.nowMs), viewerId };
      const checksum = crc32c(this.viewers[viewerId]!, crc32c(views.add(viewerId, this.nowMs, view), viewerId));
      expected[isEdited[viewerId] ? 'edited' : 'unedited'].add(checksum);
      if (number % VIEWS_PER_EDIT > 0) continue;
      if (toEdit.length > 0) this.write(edits, this.nowMs + 1, generator.profile(toEdit.pop()!));
      this.nowMs += 2;
    }
    this.nowMs += 2;
    return { views: views.finish(), edits: edits.finish(), count, endMs: this.nowMs, expected };
  }
}
