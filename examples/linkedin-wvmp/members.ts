// The application's side: it writes to Postgres, and knows nothing of Evert.
import { readFileSync } from 'node:fs';
import type pg from 'pg';
import type { Generator, Job, Profile } from './generate.ts';

const ROWS_PER_INSERT = 5000;
const MEMBERS_PER_COMPANY = 100;

export async function createMembers(database: pg.Client, generator: Generator, count: number): Promise<void> {
  await database.query(readFileSync(new URL('schema.sql', import.meta.url), 'utf8'));
  for (let first = 1; first <= count; first += ROWS_PER_INSERT) {
    const length = Math.min(ROWS_PER_INSERT, count - first + 1);
    const rows = Array.from({ length }, (_, index) => generator.profile(first + index));
    await database.query('INSERT INTO profiles SELECT * FROM json_populate_recordset(NULL::profiles, $1)', [
      JSON.stringify(rows),
    ]);
  }
}

export async function changeJob(
  database: pg.Client,
  id: number,
  { headline, title, company, industry }: Job,
): Promise<void> {
  const sql = 'UPDATE profiles SET headline = $2, title = $3, company = $4, industry = $5 WHERE id = $1';
  await database.query(sql, [id, headline, title, company, industry]);
}

/** Returns false if there is no such member. */
export async function editProfile(
  database: pg.Client,
  id: number,
  { name, title, company }: Pick<Profile, 'name' | 'title' | 'company'>,
): Promise<boolean> {
  const sql = 'UPDATE profiles SET name = $2, title = $3, company = $4, headline = $5 WHERE id = $1';
  return (await database.query(sql, [id, name, title, company, `${title} at ${company}`])).rowCount === 1;
}

/** Gives each of the first members one to three positions. */
export async function createCareers(database: pg.Client, generator: Generator, members: number): Promise<void> {
  const companies = Array.from({ length: Math.ceil(members / MEMBERS_PER_COMPANY) }, (_, at) => ({
    id: at + 1,
    name: generator.job().company,
  }));
  const positions = Array.from({ length: members }, (_, at) =>
    Array.from({ length: generator.upTo(3) }, () => generator.position(at + 1, companies.length)),
  ).flat();
  await database.query('INSERT INTO companies SELECT * FROM json_populate_recordset(NULL::companies, $1)', [
    JSON.stringify(companies),
  ]);
  const columns = 'profile_id, company_id, title, started';
  await database.query(
    `INSERT INTO positions (${columns}) SELECT ${columns} FROM json_populate_recordset(NULL::positions, $1)`,
    [JSON.stringify(positions)],
  );
}

export async function renameCompany(database: pg.Client, id: number, name: string): Promise<void> {
  await database.query('UPDATE companies SET name = $2 WHERE id = $1', [id, name]);
}
