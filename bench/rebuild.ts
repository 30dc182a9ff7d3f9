// An index built from the log, against the same documents loaded from memory into the same tables.
import { strict as assert } from 'node:assert';
import { join } from 'node:path';
import { openDatabase } from '../base/sqlite.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { FRAME_BYTES } from '../schema/frame.ts';
import { type JoinData, PROFILE_TYPE } from './join-data.ts';
import { joinData, withFeed } from './join-runs.ts';
import { OURS, type Report } from './report.ts';
import { inRounds } from './rounds.ts';
import type { Stage } from './stage.ts';
import { ownClock, type Sample } from './subject.ts';

const FIELDS = { name: 'text', headline: 'text', title: 'text', company: 'keyword' };

interface Person {
  readonly id: string;
  readonly doc: Record<keyof typeof FIELDS, string>;
}

function peopleOf({ snapshot }: JoinData): Person[] {
  const people: Person[] = [];
  const batches = snapshot.map(({ bytes }) => bytes);
  for (const record = new RecordCursor({ topic: '', partition: 0, offset: 0, batches }); record.next(); ) {
    const { buffer, start } = record.value!;
    const { id, name, headline, title, company } = PROFILE_TYPE.decode(buffer, start + FRAME_BYTES).value;
    people.push({ id: String(id), doc: { name, headline, title, company } });
  }
  return people;
}

/** As one would load them by hand: one transaction, no journal, and the keyword's index made last. */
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

export async function rebuild(stage: Stage, report: Report): Promise<void> {
  const data = joinData(stage, { views: 0, warmUpViews: 0 });
  const people = peopleOf(data);
  const nurses = people.filter(({ doc }) => doc.title === 'Nurse').length;
  const options = { cacheBytes: 0, indexes: { people: { from: 'profiles', fields: FIELDS } } };
  const samples = await inRounds(stage, 'rebuild', {
    [OURS]: () =>
      withFeed(stage, data, options, async ({ project }) => {
        const subject = project.run('people');
        const [, url] = await subject.said(/listening on (\S+)\n/);
        const stop = subject.clock();
        await subject.said(/generation 1 is built/);
        const sample = stop(people.length);
        const search = async (text: string) =>
          (await fetch(`${url}/v1/indexes/people/search?q=${text}`)).json() as Promise<{ total: number }>;
        const totals = [(await search('')).total, (await search('nurse')).total];
        await subject.stop('SIGTERM');
        assert.deepEqual(totals, [people.length, nurses]);
        return sample;
      }),
    'a bulk load': async () => {
      const project = await stage.project({});
      const sample = bulkLoad(join(project.folder, 'people.sqlite'), people, nurses);
      await project.remove();
      return sample;
    },
  });
  report.compare('rebuild', 'perSecond', samples);
}
