import { expect, test } from 'vitest';
import { discardDeadLetters, partWithDeadLetters } from '../../ops/dead-letters.ts';
import { DeadLetterCounter } from '../../pipeline/dead-letters/counter.ts';
import { range } from '../support/basics.ts';
import { NO_DATABASE, newProject } from '../support/project.ts';
import { letters, withDeployment } from './dead-letters.ts';

const RATIOS = { ratios: { stream: 'events', select: ['n', '10 / n AS share', 'CAST(page AS int) AS page'] } };
const NEVER = new AbortController().signal;

test('dead letters are listed by cause, a failed retry leaves their number, and a discard spares later ones', async () => {
  const project = await newProject('embedded', { connectors: {}, joins: RATIOS }, NO_DATABASE);
  const send = async (events) => {
    await project.produce(events.map((event) => ({ at: Date.now(), ...event })));
    await project.catchUp();
  };
  await send([...range(9).map(() => ({ n: 0, page: '7' })), ...range(5).map((n) => ({ n: n + 1, page: 'secret' }))]);
  await withDeployment(project, async (deployment) => {
    const part = partWithDeadLetters(deployment.config, 'ratios');
    const counter = new DeadLetterCounter(deployment);
    const counts = async () => (await counter.count(part)).causes.map(({ count }) => count);
    expect(await counts()).toEqual([9, 5]);
    expect(JSON.stringify(await counter.count(part))).not.toContain('secret');
    const { stdout } = await project.cli('dead-letters');
    expect(stdout).toMatch(
      /^ratios: 14 waiting\n {2}9: .*division by zero\n(.*key "7" .*"n":0.*\n){9} {2}5: .*\n(.*"secret".*\n){5} {2}Correct/,
    );

    expect(await project.json('dead-letters', 'retry', 'ratios', '--cause', 'zero')).toEqual({ retried: 9 });
    expect(await counts()).toEqual([5]);
    await project.catchUp();
    expect(await counts()).toEqual([9, 5]);

    const { before, causes } = await counter.count(part);
    await send([{ n: 0, page: '8' }]);
    expect(await discardDeadLetters(deployment, part, NEVER, { before, cause: causes[0].cause })).toBe(9);
    expect(await counts()).toEqual([5, 1]);
    expect(await project.cli('dead-letters', 'discard', 'ratios', '--cause', 'computed')).toMatchObject({ code: 2 });
    expect(await project.json('dead-letters', 'discard', 'ratios', '--before', String(before))).toEqual({
      discarded: 5,
    });
    expect(await letters(project, 'ratios')).toMatchObject([{ key: '8', contents: { n: 0, page: '8' } }]);
    const states = (await letters(project, 'ratios', { all: true })).map(({ state }) => state).sort();
    expect(states).toEqual([...Array(14).fill('discarded'), ...Array(9).fill('retried'), 'waiting']);
  });
});

test("a row's dead letter or rejection clears when the row is corrected, filtered out or deleted", async () => {
  const tables = `CREATE TABLE users (id bigint PRIMARY KEY, n int, boss bigint);
    INSERT INTO users SELECT id, 0, id FROM generate_series(1, 5) id`;
  const staff = { table: 'users', on: 'id', by: 'boss', fields: ['id'], many: true, orderBy: '10 / n' };
  const project = await newProject(
    'embedded',
    {
      joins: {
        ratios: { table: 'users', where: 'n >= 0', select: ['boss', { ratio: '10 / n' }] },
        teams: { table: 'users', lookup: { staff } },
      },
      indexes: { people: { from: 'users', where: '10 / n > 0', fields: { boss: 'keyword' } } },
    },
    { tables },
  );
  const names = ['ratios', 'teams', 'people'];
  const expectKeys = async (condition) => {
    await project.catchUp();
    const keys = (await project.sql(`SELECT id FROM users WHERE ${condition} ORDER BY id`)).map(({ id }) => String(id));
    for (const name of names) expect((await letters(project, name)).map(({ key }) => key).sort(), name).toEqual(keys);
  };
  await expectKeys('n = 0');
  await project.sql(`UPDATE users SET n = 1 WHERE id = 1; UPDATE users SET n = -1 WHERE id = 2;
    DELETE FROM users WHERE id = 3; UPDATE users SET boss = 9 WHERE id = 4`);
  await expectKeys('n = 0');
  expect(await letters(project, 'people')).toContainEqual(
    expect.objectContaining({ contents: { id: '4', n: 0, boss: '9' } }),
  );
  await withDeployment(project, async (deployment) => {
    for (const part of names.map((name) => partWithDeadLetters(deployment.config, name)))
      expect(await discardDeadLetters(deployment, part, NEVER)).toBe(2);
  });
  await project.sql('UPDATE users SET n = 0 WHERE id = 1; UPDATE users SET n = 1 WHERE id = 5');
  await expectKeys('id = 1');
});
