import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { pause } from '../../base/time.ts';
import { QUICK_FAILOVER, startBrokers } from '../../dev/kafka.ts';
import { postgresProgram, startPostgres } from '../../dev/postgres.ts';
import { connect, ONLY_CAPTURE, RELEASES } from '../support/capture.ts';
import { connector, newProject } from '../support/project.ts';
import { audit } from './audit.ts';

test.each(RELEASES)(
  "pgbench's tables pass while the connector is killed and both servers restart, on the %s Postgres",
  {
    timeout: 300_000,
  },
  async (release) => {
    const [postgres, [broker]] = await Promise.all([
      startPostgres({}, release),
      release === 'usual' ? startBrokers({ settings: QUICK_FAILOVER }) : [],
    ]);
    onTestFinished(() => Promise.all([postgres.stop(), broker?.stop()]));
    const pgbench = (...args) => promisify(execFile)(postgresProgram('pgbench', release), [...args, postgres.address]);
    await pgbench('--initialize', '--quiet');
    const tables = { pgbench_accounts: {}, pgbench_tellers: {}, pgbench_branches: {} };
    const parts = {
      ...ONLY_CAPTURE,
      connectors: connector(tables),
      ...(broker && { log: { kafka: { brokers: broker.address } } }),
    };
    const project = await newProject('embedded', parts, { database: { url: postgres.address } });

    let isBusy = true;
    const load = (async () => {
      while (isBusy) await pgbench('--client=3', '--time=2', '--rate=500', '--no-vacuum').catch(() => pause(100));
    })();
    let running = project.spawn(['run']);
    const streams = (times) =>
      expect.poll(() => running.stderr().split('streaming from slot').length).toBeGreaterThan(times);
    const kill = async () => {
      await running.kill();
      running = project.spawn(['run']);
      await streams(1);
    };
    try {
      await streams(1).then(kill);
      await postgres.restart().then(() => streams(2));
      await broker?.restart();
      expect(await audit(project)).toMatchObject({ ok: true, checks: [{ rows: 100_000 }, { rows: 10 }, { rows: 1 }] });
      await kill().then(() => pause(1000));
    } finally {
      isBusy = false;
      await load;
    }
    expect(await audit(project)).toMatchObject({ ok: true, statuses: ['topic equal', 'topic equal', 'topic equal'] });
    const {
      rows: [{ moves, sum }],
    } = await (await connect(project)).query('SELECT count(*)::int AS moves, sum(delta)::int FROM pgbench_history');
    expect(moves).toBeGreaterThan(500);
    expect(Object.values(await project.rows('pgbench_accounts')).reduce((total, row) => total + row.abalance, 0)).toBe(
      sum,
    );
  },
);
