// The profiles table in Postgres, and the check of a topic against it.

import { strict as assert } from 'node:assert';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { crc32c } from '@node-rs/crc32';
import type pg from 'pg';
import copyStreams from 'pg-copy-streams';
import { Generator } from '../examples/linkedin-wvmp/generate.ts';
import type { Log } from '../log/log.ts';
import { PROFILES_SQL } from './bench.ts';
import { PROFILE_TYPE } from './join-data.ts';
import { checksumOf, Digest, visitRecords } from './topics.ts';

const ROWS_PER_PAGE = 20_000;

export async function fillProfiles(client: pg.Client, count: number): Promise<void> {
  const generator = new Generator(7);
  function* pages(): Iterable<string> {
    for (let first = 1; first <= count; first += ROWS_PER_PAGE) {
      const length = Math.min(ROWS_PER_PAGE, count - first + 1);
      yield Array.from({ length }, (_, at) => `${Object.values(generator.profile(first + at)).join('\t')}\n`).join('');
    }
  }
  await client.query(PROFILES_SQL);
  await pipeline(Readable.from(pages()), client.query(copyStreams.from('COPY profiles FROM STDIN')));
  await client.query('VACUUM ANALYZE profiles');
}

export async function digestProfiles(client: pg.Client, count: number): Promise<Digest> {
  const digest = new Digest();
  for (let after = 0; after < count; after += ROWS_PER_PAGE) {
    const page = 'SELECT * FROM profiles WHERE id > $1 AND id <= $2';
    for (const row of (await client.query(page, [after, after + ROWS_PER_PAGE])).rows) {
      const id = Number(row.id);
      digest.add(crc32c(PROFILE_TYPE.toBuffer({ ...row, id }), id));
    }
  }
  return digest;
}

/** The records beyond `from` must be the table's rows, each once. */
export async function checkProfiles(log: Log, topic: string, from: readonly number[], expected: Digest): Promise<void> {
  const found = new Digest();
  await visitRecords(log, topic, from, expected.count, ({ key, value }) => found.add(checksumOf(key!, value!)));
  assert.deepEqual(found, expected, `the rows in ${topic}`);
}

/** Changes the first `count` rows, in transactions of `rowsEach`. */
export async function editProfiles(client: pg.Client, count: number, rowsEach: number): Promise<void> {
  const rows = rowsEach === 1 ? 'id = low' : `id >= low AND id < low + ${rowsEach}`;
  await client.query('SET synchronous_commit = off');
  await client.query(`DO $$ BEGIN FOR low IN 1..${count} BY ${rowsEach} LOOP
    UPDATE profiles SET company = 'Firm ' || (random() * 1e6)::int WHERE ${rows}; COMMIT;
  END LOOP; END $$`);
  // Senders read only what has been flushed.
  await client.query('CHECKPOINT');
}
