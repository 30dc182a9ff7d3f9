import { MINUTE_MS, pause } from '../../base/time.ts';
import { SHARED_INDEX } from './deployment.ts';

const RECOVERY_MS_MAX = 5 * MINUTE_MS;
/** A measure is flat if its last third stays within a quarter of its middle third, and this much more. */
const SLACK = { memoryMb: 32, handles: 32, walMb: 32 };

async function eventually(what, isTrue) {
  for (const endMs = Date.now() + RECOVERY_MS_MAX; !(await isTrue().catch(() => false)); await pause(500))
    if (Date.now() > endMs) throw new Error(`gave up waiting for ${what}`);
}

async function search({ url }, index, query) {
  const address = `${url}/v1/indexes/${index}/search?${new URLSearchParams({ limit: 0, ...query })}`;
  return (await fetch(address, { signal: AbortSignal.timeout(15_000) })).json();
}

/** Waits until an edit and a view from now on have come out of the far ends. */
export async function awaitRecovery({ project, steady, machines }, world) {
  const wanted = world.sent + (world.isBusy ? 1 : 0);
  const q = `probe${Date.now()}`;
  await project.sql('INSERT INTO profiles VALUES (0, $1) ON CONFLICT (id) DO UPDATE SET name = $1', [q]);
  for (const machine of machines)
    await eventually(
      `an edit to reach ${machine.name}`,
      async () => (await search(machine, SHARED_INDEX, { q })).total === 1,
    );
  await eventually('views to reach their index', async () => (await search(steady, 'views')).total >= wanted);
}

/** Measures the one process that is never killed, and the connector's slot. */
export async function measure({ steady, project }) {
  const [{ walMb }] = await project.sql(`SELECT ((pg_current_wal_lsn() - restart_lsn) / 2 ^ 20)::int AS "walMb"
    FROM pg_replication_slots WHERE plugin = 'pgoutput'`);
  return { ...steady.usage(), walMb };
}

function flatness(samples) {
  const third = Math.floor(samples.length / 3);
  if (third === 0) return [[false, 'the run was too short to show a trend']];
  return Object.entries(SLACK).map(([name, slack]) => {
    const median = (some) => some.map((sample) => sample[name]).sort((a, b) => a - b)[some.length >> 1];
    const middle = median(samples.slice(-2 * third, -third));
    const last = median(samples.slice(-third));
    return [
      last <= 1.25 * middle + slack,
      `${name}: a median of ${middle} in the middle third, and ${last} in the last`,
    ];
  });
}

/** Every view has gone through the steps once, and is in one window or is counted as late. */
async function operatorFinding({ use, status }, sent) {
  const taken = async (name) => (await status(name)).counts;
  const isThrough = ({ joined, late }) => joined + late >= sent;
  for (const name of ['viewed-together', 'counted']) await eventually(name, () => taken(name).then(isThrough));
  const { rows } = await use((evert) => evert.rows('counted', [], { limit: 10_000 }));
  const { joined } = await taken('viewed-together');
  const { late } = await taken('counted');
  const counted = rows.reduce((sum, { value }) => sum + Number(value.views), 0);
  const closed = rows.filter(({ value }) => value.windowClosed).length;
  return [
    joined === sent && counted + late === sent && closed > 0,
    `${joined} views through the steps; ${counted} in ${rows.length} windows, of which ${closed} are closed, and ${late} late`,
  ];
}

/** Each finding is whether it is good, and what it is. */
export async function* findings({ machines, steady, oracle, project }, world, samples) {
  yield* flatness(samples);
  for (const machine of machines) {
    yield [machine.exits === 0, `${machine.name} ended by itself ${machine.exits} times`];
    const { ok, checks } = await machine.json('audit');
    const equal = checks.filter(({ status }) => status === 'equal');
    const others = checks.flatMap(({ layer, name, status }) =>
      status === 'equal' ? [] : `; ${layer} ${name} ${status}`,
    );
    const isWhole = machine !== steady || others.length === 0;
    yield [
      ok && isWhole && equal.length > 0,
      `evert audit on ${machine.name}: ${equal.length} equal${others.join('')}`,
    ];
  }
  const { total } = await search(steady, 'views');
  yield [total === world.sent, `${total} views in the index, of ${world.sent} sent with ${world.retries} retries`];
  yield await operatorFinding(project, world.sent);
  const comparison = await oracle.compare();
  const { sent, missing, doubled, invented, marked, wrong, unlikeNewest } = comparison;
  const isRight = sent === world.sent && missing + doubled + invented + marked + wrong === 0 && unlikeNewest > 0;
  yield [isRight, `the SQL oracle: ${JSON.stringify(comparison)}`];
}
