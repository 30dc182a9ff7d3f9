import { expect, test } from 'vitest';
import { connector, newProject } from '../support/project.ts';

const TABLES = `CREATE TYPE rating AS ENUM ('G', 'PG', 'PG-13', 'R');
  CREATE TABLE films (id int PRIMARY KEY, rating rating, rate numeric(6, 3), cost numeric, title varchar(20));
  CREATE TABLE copies (id int PRIMARY KEY, film int);
  INSERT INTO copies VALUES (1, 1)`;
const FILMS = `INSERT INTO films VALUES (1, 'G', 0.99, 10, 'a'), (2, 'PG-13', 0.99, 8, 'b'), (3, 'R', 2.5, 20, 'c')`;
const RENAME = `ALTER TYPE rating RENAME VALUE 'PG-13' TO 'Teen'`;
const partsWith = (parts) => ({
  joins: {},
  streams: {},
  connectors: connector({ films: { changes: 'edits', partitions: 1 }, copies: { partitions: 1 } }),
  ...parts,
});
const checked = (project) => project.use(async (evert) => JSON.stringify(await evert.check()));
const rowsOf = (project, name) =>
  project.use(async (evert) => (await evert.rows(name, [], { limit: 100 })).rows.map(({ value }) => value));

async function started(parts) {
  const project = await newProject('embedded', partsWith(parts), { tables: TABLES });
  await project.catchUp('db');
  await project.sql(FILMS);
  await project.catchUp();
  return project;
}

test('an aggregate says which column has changed under its state, and what a new version gives', async () => {
  const aggregatesAt = (version) => ({
    rates: { version, stream: 'edits', by: ['after.rate'], select: { n: 'count(*)' } },
    highest: { version, stream: 'edits', select: { most: 'max(after.rating)', title: 'max(after.title)' } },
  });
  const project = await started({ aggregates: aggregatesAt(1) });
  await project.sql(`ALTER TYPE rating ADD VALUE 'U' BEFORE 'G'; ALTER TABLE films ALTER title TYPE varchar(40)`);
  expect(await checked(project)).not.toMatch(/may be wrong/);

  await project.sql(`${RENAME}; ALTER TABLE films ALTER rate TYPE numeric(8, 4)`);
  await project.sql(`INSERT INTO films VALUES (4, 'Teen', 0.99, 1, 'd')`);
  await project.catchUp();
  expect(project.lines.join('\n')).toMatch(/^highest: .*has lost the label 'PG-13'/m);
  const report = await checked(project);
  expect(report).toMatch(/after.rate has changed from numeric\(6, 3\) to numeric\(8, 4\) since version 1 of rates/);
  expect(report).toMatch(/after.rating has lost the label 'PG-13' since version 1 of highest.*set `version: 2`/);

  project.configure(partsWith({ aggregates: aggregatesAt(2) }));
  await project.catchUp();
  expect(await checked(project)).not.toMatch(/may be wrong/);
  const groups = await project.sql('SELECT rate::float8, count(*)::text AS n FROM films GROUP BY 1 ORDER BY 1');
  const rates = (await rowsOf(project, 'rates')).map(({ rate, n }) => ({ rate: Number(rate), n }));
  expect(rates.sort((a, b) => a.rate - b.rate)).toEqual(groups);
  expect(await rowsOf(project, 'highest')).toMatchObject(await project.sql('SELECT max(rating) AS most FROM films'));
  expect((await project.status('highest')).counts).toMatchObject({ deadLetters: 1 });
});

test('a join of tables is refused when a column changes its type and keeps its encoding', async () => {
  const lookup = { movie: { table: 'films', on: 'film', fields: ['cost', 'rating'] } };
  const where = `movie.cost > '9' AND movie.rating <= 'PG-13'`;
  const project = await started({ joins: { dear: { table: 'copies', lookup, where } } });
  await project.sql(RENAME);
  expect(await checked(project)).toMatch(/'PG-13' is no longer a valid value of movie.rating.*JOIN_CHANGED/);
  await project.sql(`ALTER TYPE rating RENAME VALUE 'Teen' TO 'PG-13'`);
  expect(await checked(project)).not.toMatch(/JOIN_CHANGED/);
  await project.sql('ALTER TABLE films ALTER cost TYPE text');
  expect(await checked(project)).toMatch(/column cost of films has changed from numeric to text.*JOIN_CHANGED/);
});

test('a renamed label stops the stage and the generation whose where names it', async () => {
  const partsFor = (label, version) => ({
    aggregates: { older: { version, stream: 'edits', where: `after.rating >= '${label}'`, select: { n: 'count(*)' } } },
    indexes: { grown: { from: 'films', where: `rating >= '${label}'`, fields: { title: 'keyword' } } },
  });
  const project = await started(partsFor('PG-13', 1));
  await project.sql(`ALTER TYPE rating ADD VALUE 'X'; ${RENAME}`);
  await project.catchUp('db');
  await expect(project.catchUp('older')).rejects.toThrow(/'PG-13' is no longer a valid value of after.rating/);
  await expect(project.catchUp('grown')).rejects.toThrow(/generation 1 of grown has stopped/);
  expect(await checked(project)).toMatch(/generation 1 .*'PG-13' is no longer a valid value of rating/);

  const ids = async () => (await project.search('grown', '')).hits.map(({ id }) => Number(id)).sort();
  const expected = (await project.sql(`SELECT id FROM films WHERE rating >= 'Teen' ORDER BY 1`)).map(({ id }) => id);
  await expect(ids()).rejects.toMatchObject({ code: 'INDEX_REFUSED', fix: expect.stringContaining("'PG-13'") });

  project.configure(partsWith(partsFor('Teen', 2)));
  await project.use((evert) => evert.index('grown').rebuild());
  await project.use((evert) => evert.index('grown').cutover());
  await project.use((evert) => evert.index('grown').drop());
  await project.catchUp();
  expect(await ids()).toEqual(expected);
  expect(await checked(project)).not.toMatch(/no longer|should be rebuilt/);
});
