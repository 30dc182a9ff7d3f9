// Stores what this build writes as sample N. The samples of released formats are never written again.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from '@photostructure/sqlite';
import { packageFile } from '../../base/package-file.ts';
import { pause } from '../../base/time.ts';
import { startOpenSearch } from '../../dev/opensearch.ts';
import { startPostgres } from '../../dev/postgres.ts';
import { createScratchDatabase } from '../../dev/scratch-database.ts';
import { open } from '../../index.ts';
import { recordWrites } from './engine-writes.ts';
import { firstVisits, serving, writeConfig } from './story.ts';

const sample = packageFile(`test/formats/sample-${Number(process.argv[2])}.tar.gz`);
if (sample.includes('NaN') || existsSync(sample)) throw new Error('give a number that no sample has');
const folder = mkdtempSync(join(tmpdir(), 'evert-sample-'));
const postgres = await startPostgres();
const engine = await startOpenSearch();
try {
  const recorder = await recordWrites(engine.address);
  const { url, client, drop } = await createScratchDatabase(postgres.address);
  const env = { DATABASE_URL: url, ENGINE_URL: recorder.url };
  await client.query(`CREATE TABLE teams (id int PRIMARY KEY, name text);
    CREATE TABLE users (id int PRIMARY KEY, name text, team_id int);
    INSERT INTO teams VALUES (1, 'red'), (2, 'blue'); INSERT INTO users VALUES (1, 'old name', 1), (2, 'other', 2)`);
  writeConfig(folder);
  const evert = await open(join(folder, 'evert.yaml'), { env });
  await evert.run({ untilCaughtUp: true });
  const moment = () => pause(20).then(() => Date.now() - 10);
  const beforeMs = await moment();
  await client.query(`UPDATE users SET name = 'new name' WHERE id = 1`);
  const times = { beforeMs, afterMs: await moment() };
  await serving(folder, env, [], ({ post }) => post(firstVisits(times)));
  await pause(1000);
  await evert.run({ untilCaughtUp: true });
  await evert.audit();
  evert.close();
  await drop();
  recorder.save(folder);
  writeFileSync(join(folder, 'times.json'), JSON.stringify({ ...times, endMs: Date.now() }));
  // The write-ahead file is fifty times the size of what it holds.
  const log = new DatabaseSync(join(folder, '.evert', 'log', 'log.sqlite'));
  log.exec('PRAGMA wal_checkpoint(TRUNCATE)');
  log.close();
  const leftOut = ['LOG', 'LOG.old', 'locks'].map((name) => `--exclude=${name}`);
  execFileSync('tar', ['-czf', sample, '--owner=0', '--group=0', ...leftOut, '-C', folder, '.']);
} finally {
  await Promise.all([postgres.stop(), engine.stop()]);
  rmSync(folder, { recursive: true });
}
