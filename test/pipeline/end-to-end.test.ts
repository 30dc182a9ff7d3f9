import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { pause } from '../../base/time.ts';
import { Generator } from '../../examples/linkedin-wvmp/generate.ts';
import { changeJob, createMembers } from '../../examples/linkedin-wvmp/members.ts';
import { range } from '../support/basics.ts';
import { LOG_KINDS } from '../support/logs.ts';
import { startOracle } from '../support/oracle.ts';
import { newProject } from '../support/project.ts';

const PROFILES = 100_000;
const VIEWS = 500_000;
const VIEWS_A_SEND = 2500;
/** Half of all edits and views are of these, so that many views fall just before or after an edit. */
const BUSY_PROFILES = 300;
const example = (name) => readFileSync(new URL(`../../examples/linkedin-wvmp/${name}`, import.meta.url), 'utf8');
const someone = (generator) => generator.upTo(generator.upTo(2) === 1 ? BUSY_PROFILES : PROFILES);

async function editProfiles(project, seed, world) {
  const [generator, client] = [new Generator(seed), new pg.Client(project.database.url)];
  await client.connect();
  const insert = 'INSERT INTO profiles SELECT * FROM json_populate_record(NULL::profiles, $1) ON CONFLICT DO NOTHING';
  while (world.isBusy) {
    const ids = range(generator.upTo(3))
      .map(() => someone(generator))
      .sort((a, b) => a - b);
    await client.query('BEGIN');
    for (const id of ids) {
      const kind = generator.upTo(10);
      if (kind === 1) await client.query('DELETE FROM profiles WHERE id = $1', [id]);
      else if (kind <= 3) await client.query(insert, [generator.profile(id)]);
      else await changeJob(client, id, generator.job());
    }
    await client.query(generator.upTo(20) === 1 ? 'ROLLBACK' : 'COMMIT');
    await pause(2);
  }
  await client.end();
}

function sendViews(project, oracle, world) {
  const generator = new Generator(9);
  const startMs = Date.now();
  return project.use(async (evert) => {
    while (world.sent < VIEWS) {
      // The views last as long as the faults do.
      while (world.sent >= world.allowed) await pause(50);
      const views = range(VIEWS_A_SEND).map((index) => {
        const timestamp = Math.max(startMs, Date.now() - generator.upTo(generator.upTo(10) === 1 ? 20_000 : 100) + 1);
        const view = generator.view(PROFILES, timestamp);
        return { ...view, viewerId: view.viewerId && someone(generator), sessionId: `${world.sent + index}` };
      });
      await Promise.all([evert.produce('page-views', views), oracle.noteSent(views), pause(100)]);
      world.sent += VIEWS_A_SEND;
    }
  });
}

/** A query has failed if it went wrong while the server that it was sent to was meant to be up. */
async function keepQuerying(world) {
  for (; world.isBusy; await pause(20)) {
    const { url } = world;
    if (!url) continue;
    const answer = await fetch(`${url}/v1/indexes/people/search?limit=1`)
      .then((response) => response.json())
      .catch((error) => ({ error }));
    if (answer.total > PROFILES * 0.9) world.answered++;
    else if (world.url === url) world.failures.push(answer);
  }
}

test.each(LOG_KINDS)(
  'under edits, kills and a cutover, every view and document is right, on the %s log',
  { timeout: 480_000 },
  async (kind) => {
    const config = parse(example('evert.yaml'));
    const project = await newProject(kind, config, { tables: 'SELECT' });
    project.write('page-view.avsc', example('page-view.avsc'));
    await createMembers(project.database.client, new Generator(1), PROFILES);
    const oracle = await startOracle(project);
    await project.catchUp();

    const world = { isBusy: true, sent: 0, allowed: 0, url: undefined, answered: 0, failures: [] };
    const parts = { capture: ['members-db'], join: ['enriched-views', '--workers', '2'], indexes: ['people', 'views'] };
    const processes = {};
    const start = async (name) => {
      processes[name] = project.spawn(['run', ...parts[name]]);
      if (name === 'indexes') world.url = await processes[name].url();
    };
    const kill = async (name) => {
      if (name === 'indexes') world.url = undefined;
      expect(await processes[name].kill()).toMatchObject({ code: null });
    };
    const restart = async (names, meanwhile) => {
      for (const name of names) await kill(name);
      meanwhile?.();
      await Promise.all(names.map(start));
    };
    const all = Object.keys(parts);
    await Promise.all(all.map(start));
    const load = [
      sendViews(project, oracle, world),
      keepQuerying(world),
      ...range(3).map((n) => editProfiles(project, n + 2, world)),
    ];

    let rebuilding: Promise<unknown> | undefined;
    const faults = [
      () => restart(['join']),
      () => restart(['capture']),
      () =>
        restart(all, () =>
          rmSync(join(project.folder, '.evert', kind === 'kafka' ? '' : 'state'), { recursive: true }),
        ),
      () => restart(['join']),
      async () => {
        config.indexes.people.fields.location = 'keyword';
        project.configure(config);
        rebuilding = project.json('index', 'rebuild', 'people');
        await expect.poll(async () => (await project.status('people')).generations.length).toBe(2);
      },
      () => restart(['indexes', 'capture']),
      async () => expect(await rebuilding).toMatchObject({ generation: 2, status: 'built' }),
      async () =>
        expect(await project.json('index', 'cutover', 'people')).toMatchObject({ generation: 2, status: 'live' }),
      () => restart(['join', 'capture']),
      () => restart(all),
    ];
    try {
      for (const [number, fault] of faults.entries()) {
        world.allowed = ((number + 1) * VIEWS) / faults.length;
        while (world.sent < world.allowed - VIEWS / faults.length / 3) await Promise.race([pause(20), ...load]);
        await fault();
      }
      await load[0];
    } finally {
      Object.assign(world, { isBusy: false, allowed: VIEWS, sent: VIEWS });
      await Promise.all(load);
    }
    await project.catchUp();

    const verdict = await oracle.judge();
    expect(verdict).toMatchObject({ sent: VIEWS, missing: 0, doubled: 0, invented: 0, marked: 0, wrong: 0 });
    expect(verdict.unlikeNewest).toBeGreaterThan(VIEWS / 10);
    expect(verdict.ofDeleted).toBeGreaterThan(VIEWS / 100);

    expect(world.failures).toEqual([]);
    expect(world.answered).toBeGreaterThan(50);
    const pages = range(10).map((page) => project.search('people', '', { limit: 10_000, offset: page * 10_000 }));
    const documents = (await Promise.all(pages)).flatMap(({ hits }) => hits.map(({ id, doc }) => ({ id, ...doc })));
    expect(documents).toEqual(
      await project.sql(
        'SELECT id, name, headline, title, company, location FROM profiles ORDER BY id::text COLLATE "C"',
      ),
    );
    const [{ nurses }] = await project.sql(`SELECT count(*)::int AS nurses FROM profiles WHERE title = 'Nurse'`);
    expect((await project.search('people', 'nurse')).total).toBe(nurses);
    expect((await project.search('views', '', { limit: 0 })).total).toBe(VIEWS);
  },
);
