import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { pause } from '../../base/time.ts';
import { range } from '../support/basics.ts';
import { expectTopicToEqualTable, latestCut, newCapture, RELEASES, startRunning } from '../support/capture.ts';
import { kafkaProxy } from '../support/proxy.ts';
import { kafkaBrokers } from '../support/servers.ts';

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

// One release of Postgres is enough, since this tests the connector's memory.
test('one transaction of 5 million rows takes flat memory, and no cut falls inside it', {
  timeout: 400_000,
}, async () => {
  const ROWS = 5_000_000;
  const project = await newCapture('CREATE TABLE users (id int PRIMARY KEY)', {
    kind: 'kafka',
    release: 'newest',
    users: { partitions: 1 },
  });
  await project.sql(`ALTER DATABASE ${project.database.client.database} SET wal_sender_timeout = '5s'`);
  const running = await startRunning(project);
  const log = await project.log();
  await project.sql(`INSERT INTO users SELECT generate_series(1, ${ROWS})`);
  const samples = [];
  const sample = async () => {
    const { tables, resume } = await latestCut(project, log);
    const megabytes = execFileSync('ps', ['-o', 'rss=', '-p', `${running.child.pid}`]) / 1024;
    samples.push({ cut: sum(tables[project.topic('users')].offsets), stored: resume?.changes ?? 0, megabytes });
    return samples.at(-1).cut;
  };
  await expect.poll(sample, { timeout: 300_000, interval: 200 }).toBeGreaterThanOrEqual(ROWS);
  expect(samples.slice(0, -1).filter(({ cut }) => cut > 0)).toEqual([]);
  const peakBelow = (rows) =>
    Math.max(...samples.filter(({ stored, cut }) => stored + cut < rows).map(({ megabytes }) => megabytes));
  expect(samples.filter(({ stored }) => stored > 0).length).toBeGreaterThan(5);
  // The last two thirds of the records take over 150 MB.
  expect(peakBelow(Infinity) - peakBelow(ROWS / 3)).toBeLessThan(100);
  expect(running.stderr()).not.toContain('Trying again');
});

test('nothing is lost or doubled when Kafka is unreachable for 15 s and the connector is then killed', async () => {
  const through = async (release) => {
    const project = await newCapture(undefined, { kind: 'kafka', release });
    const proxy = await kafkaProxy((await kafkaBrokers())[0]);
    project.configure({ log: { kafka: { brokers: [proxy.address] } } });
    const running = await startRunning(project);
    await project.sql(`INSERT INTO users VALUES (0, 'before')`);
    await expect.poll(() => project.rows('users')).toHaveProperty('0');
    proxy.cut();
    for (const id of range(30)) await project.sql('INSERT INTO users VALUES ($1)', [id + 1]).then(() => pause(500));
    await running.kill();
    proxy.isCut = false;
    expect(await project.read('users')).toHaveLength(1);
    await expectTopicToEqualTable(project);
    expect(await project.read('users')).toHaveLength(31);
  };
  // The two releases run side by side, since each mostly waits.
  await Promise.all(RELEASES.map(through));
});
