// An index built from the log, against the same documents loaded from memory into the same tables.

import { strict as assert } from 'node:assert';
import { join } from 'node:path';
import { openDatabase } from '../base/sqlite.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { FRAME_BYTES } from '../schema/frame.ts';
import type { Bench } from './bench.ts';
import { type JoinData, PROFILE_TYPE } from './join-data.ts';
import { joinData, withFeed } from './join-runs.ts';
import { OURS, type Report } from './report.ts';
import { inRounds } from './rounds.ts';
import { ownClock, type Sample } from './subject.ts';

const FIELDS = { name: 'text', headline: 'text', title: 'text', company: 'keyword' };

interface Person {
  readonly id: string;
  readonly doc: Record<keyof typeof FIELDS, string>;
}

function* peopleOf({ snapshot }: JoinData): Iterable<Person> {
  const batches = snapshot.map(({ bytes }) => bytes);
  for (const record = new RecordCursor({ topic: '', partition: 0, offset: 0, batches }); record.next(); ) {
    const { buffer, start } = record.value!;
    const { id, name, headline, title, company } = PROFILE_TYPE.decode(buffer, start + FRAME_BYTES).value;
    yield { id: String(id), doc: { name, headline, title, company } };
  }
}

/**
 * Loads the documents as one would by hand: in one transaction, with no journal, and with the keyword's index made
 * last.
 */
function bulkLoad(path: string, people: readonly Person[], nurses: number): Sample {
  const stop = ownClock();
  const database = openDatabase(path);
  database.exec(`PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -65536; BEGIN;
    CREATE TABLE documents (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, json TEXT NOT NULL, company);
    CREATE VIRTUAL TABLE words USING fts5(name, headline, title, content='', contentless_delete=1)`);
  const addDocument = database.prepare('INSERT INTO documents VALUES (?, ?, ?, ?)');
  const addWords = database.prepare('INSERT INTO words (rowid, name, headline, title) VALUES (?, ?, ?, ?)');
  for (const [number, { id, doc }] of people.entries())
    addDocument.run(number, id, JSON.stringify(Object.values(doc)), doc.company);
  for (const [number, { doc }] of people.entries()) addWords.run(number, doc.name, doc.headline, doc.title);
  database.exec('CREATE INDEX by_company ON documents (company); COMMIT');
  const sample = stop(people.length);
  assert.equal(database.prepare(`SELECT count(*) AS hits FROM words WHERE words MATCH 'nurse'`).get().hits, nurses);
  database.close();
  return sample;
}

/** `nurses` is the number of hits that it must end with. */
function ourBuild(bench: Bench, data: JoinData, nurses: number): Promise<Sample> {
  const options = { cacheBytes: 0, indexes: { people: { from: 'profiles', fields: FIELDS } } };
  return withFeed(bench, data, options, async ({ project }) => {
    const subject = project.run('people');
    const [, url] = await subject.printed(/listening on (\S+)\n/);
    const stop = subject.clock();
    await subject.printed(/generation 1 is built/);
    const sample = stop(data.shape.profiles);
    const totalOf = async (text: string): Promise<number> =>
      ((await (await fetch(`${url}/v1/indexes/people/search?q=${text}`)).json()) as { total: number }).total;
    const totals = [await totalOf(''), await totalOf('nurse')];
    await subject.stop('SIGTERM');
    assert.deepEqual(totals, [data.shape.profiles, nurses]);
    return sample;
  });
}

function nursesAmong(people: Iterable<Person>): number {
  let nurses = 0;
  for (const { doc } of people) if (doc.title === 'Nurse') nurses++;
  return nurses;
}

export async function rebuild(bench: Bench, report: Report): Promise<void> {
  const data = joinData(bench, { views: 0, warmUpViews: 0 });
  const people = [...peopleOf(data)];
  const nurses = nursesAmong(people);
  const samples = await inRounds(bench, 'rebuild', {
    [OURS]: () => ourBuild(bench, data, nurses),
    'a bulk load': async () => {
      const project = await bench.project({});
      const sample = bulkLoad(join(project.folder, 'people.sqlite'), people, nurses);
      await project.remove();
      return sample;
    },
  });
  report.compare('rebuild', 'perSecond', samples);
}

export async function rebuildGrowth(bench: Bench, report: Report): Promise<void> {
  const data = joinData(bench, { profiles: bench.sized(1e7), views: 0, warmUpViews: 0 });
  const nurses = nursesAmong(peopleOf(data));
  const samples = await inRounds(bench, 'rebuild-growth', { [OURS]: () => ourBuild(bench, data, nurses) });
  report.cost('rebuild-growth: ten times the documents', samples.get(OURS)!);
}
