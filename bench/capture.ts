// The benchmarks against Debezium.

import { randomBytes } from 'node:crypto';
import { DAY_MS } from '../base/time.ts';
import { postgresProgram } from '../dev/postgres.ts';
import { createScratchDatabase, type ScratchDatabase } from '../dev/scratch-database.ts';
import { endOffsets } from '../log/offsets.ts';
import type { Bench, Project } from './bench.ts';
import { Debezium } from './debezium/debezium-peer.ts';
import { checkProfiles, digestProfiles, editProfiles, fillProfiles } from './profiles.ts';
import { OURS, type Report } from './report.ts';
import { inRounds } from './rounds.ts';
import { Sender } from './senders.ts';
import { type Sample, Subject } from './subject.ts';
import { awaitOffsets, type Digest, total } from './topics.ts';

const DEBEZIUM = 'Debezium';
const PARTITIONS = 8;
const NO_OFFSETS: readonly number[] = Array(PARTITIONS).fill(0);

function captureProject(bench: Bench, { url }: ScratchDatabase): Promise<Project> {
  return bench.project({ connectors: { db: { postgres: url, tables: { profiles: {} } } } }, { compression: 'none' });
}

function ensureTable(bench: Bench, topic: string): Promise<void> {
  const cleanup = { kind: 'compact', lagMs: 7 * DAY_MS, tombstoneMs: DAY_MS } as const;
  return bench.log.ensureTopic(topic, { partitions: PARTITIONS, stamp: 'writer', cleanup });
}

async function withProfiles(
  bench: Bench,
  work: (database: ScratchDatabase, project: Project, rows: number) => Promise<void>,
): Promise<void> {
  const database = await createScratchDatabase(bench.postgres.address);
  const project = await captureProject(bench, database);
  await fillProfiles(database.client, bench.sized(1e6));
  await work(database, project, bench.sized(1e6));
  await Subject.stopAll();
  await Promise.all([database.drop(), project.remove()]);
}

export function snapshot(bench: Bench, report: Report): Promise<void> {
  return withProfiles(bench, async (database, home, rows) => {
    const expected = await digestProfiles(database.client, rows);
    /** The clock starts when the first records reach the broker, and the rate is that of the others. */
    const time = async (subject: Subject, topic: string): Promise<Sample> => {
      let early = 0;
      await subject.until(async () => {
        early = total(await endOffsets(bench.log, topic));
        return early > 0;
      });
      const stop = subject.clock();
      await awaitOffsets(bench.log, subject, topic, NO_OFFSETS, rows);
      const sample = stop(rows - early);
      await checkProfiles(bench.log, topic, NO_OFFSETS, expected);
      return sample;
    };
    const ours = async (): Promise<Sample> => {
      const project = await captureProject(bench, database);
      await ensureTable(bench, project.topic('profiles'));
      const subject = project.run('db');
      const sample = await time(subject, project.topic('profiles'));
      await subject.stop('SIGTERM');
      await project.remove();
      return sample;
    };
    const debezium = await Debezium.start(bench, home);
    const theirs = async (): Promise<Sample> => {
      const name = `copy_${randomBytes(4).toString('hex')}`;
      await ensureTable(bench, debezium.topicOf(name));
      await debezium.capture(name, database.url, 'initial_only');
      return time(debezium.subject, debezium.topicOf(name)).finally(() => debezium.remove(name));
    };
    await theirs(); // This run only warms the JVM up.
    report.compare('snapshot', 'perSecond', await inRounds(bench, 'snapshot', { [OURS]: ours, [DEBEZIUM]: theirs }));
  });
}

/** A contender that streams from its slot into a topic. */
class Streamer {
  private from: readonly number[] = [];

  constructor(
    private readonly bench: Bench,
    private readonly subject: Subject,
    private readonly sender: Sender,
    private readonly topic: string,
  ) {}

  async hold(): Promise<void> {
    await this.sender.freeze();
    this.from = await endOffsets(this.bench.log, this.topic);
  }

  async time(rows: number, expected?: Digest): Promise<Sample> {
    const stop = this.subject.clock();
    this.sender.thaw();
    await awaitOffsets(this.bench.log, this.subject, this.topic, this.from, rows);
    const sample = stop(rows);
    if (expected) await checkProfiles(this.bench.log, this.topic, this.from, expected);
    return sample;
  }
}

async function ourStreamer(bench: Bench, { client }: ScratchDatabase, project: Project): Promise<Streamer> {
  const subject = project.run('db');
  await subject.printed(/streaming from/);
  return new Streamer(bench, subject, new Sender(client, subject, 'evert_'), project.topic('profiles'));
}

/** Postgres's own client, which throws the changes away: no reader of a slot can be much faster. */
async function startBareReader({ client, url }: ScratchDatabase) {
  await client.query('CREATE PUBLICATION bare FOR TABLE profiles');
  await client.query(`SELECT pg_create_logical_replication_slot('bare', 'pgoutput')`);
  const options = ['-o', 'proto_version=1', '-o', 'publication_names=bare', '-f', '/dev/null', '-F', '0'];
  const subject = new Subject(postgresProgram('pg_recvlogical'), ['-d', url, '-S', 'bare', '--start', ...options]);
  const sender = new Sender(client, subject, 'bare');
  const time = async (rows: number): Promise<Sample> => {
    const [{ end }] = (await client.query('SELECT pg_current_wal_flush_lsn() AS end')).rows;
    const hasSent = `SELECT 1 FROM pg_stat_replication WHERE application_name = 'pg_recvlogical' AND sent_lsn >= $1`;
    const stop = subject.clock();
    sender.thaw();
    await subject.until(async () => (await client.query(hasSent, [end])).rowCount === 1);
    return stop(rows);
  };
  return { sender, time };
}

export function capture(bench: Bench, report: Report): Promise<void> {
  return withProfiles(bench, async (database, project, rows) => {
    const { client } = database;
    const ours = await ourStreamer(bench, database, project);
    const debezium = await Debezium.start(bench, project);
    await ensureTable(bench, debezium.topicOf('debezium'));
    await debezium.capture('debezium', database.url, 'no_data');
    const sender = new Sender(client, debezium.subject, 'debezium');
    const theirs = new Streamer(bench, debezium.subject, sender, debezium.topicOf('debezium'));
    const bare = await startBareReader(database);

    let expected: Digest;
    const writeBacklog = async (rowsEach: number): Promise<void> => {
      await ours.hold();
      await theirs.hold();
      await bare.sender.freeze();
      await editProfiles(client, rows, rowsEach);
      await client.query('VACUUM profiles');
      expected = await digestProfiles(client, rows);
    };
    const contenders = {
      [OURS]: () => ours.time(rows, expected),
      [DEBEZIUM]: () => theirs.time(rows, expected),
      pg_recvlogical: () => bare.time(rows),
    };
    await writeBacklog(50);
    for (const warmUp of Object.values(contenders)) await warmUp();
    const comparisons = [];
    for (const rowsEach of [100, 1]) {
      const name = `capture-${rowsEach}-row`;
      const samples = await inRounds(bench, name, contenders, () => writeBacklog(rowsEach));
      comparisons.push(report.compare(name, 'perCpuSecond', samples, [DEBEZIUM]));
    }
    const [worse] = comparisons.sort((a, b) => a.ratio - b.ratio);
    report.results.push({ ...worse!, name: 'capture', contenders: {} });
  });
}
