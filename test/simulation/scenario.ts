// What a seed runs: a config, the machines, and how rough things get. Each seed leaves some parts and faults out, so
// that the rest meet more often.
import { STEP_FAULTS } from './network.ts';
import { between, chance, pick, shuffle, spread } from './random.ts';

export const CONFIG_PATH = '/project/evert.yaml';
export const MAX_SKEW_MS = 3000;
export const MEMBERS_MAX = 3;
export const WINDOW_MS = 1000;
export const GRACE_MS = 500;

export const VIEW_SCHEMA = {
  type: 'record',
  name: 'View',
  fields: [
    { name: 'id', type: 'int' },
    { name: 'at', type: 'long' },
    { name: 'viewer_id', type: ['null', 'int'] },
    { name: 'viewed_id', type: 'int' },
  ],
};

/** The joins and the aggregate that run together. */
const STAGES = [
  [],
  [],
  ['seen'],
  ['seen'],
  ['seen'],
  ['staff'],
  ['teams'],
  ['staff', 'teams'],
  ['staff', 'seen'],
  ['counts'],
  ['seen', 'counts'],
];

function joinsOf(kinds) {
  const options = () => ({ standbys: between(0, 1), cache: pick(['2KB', '16KB']), partitions: between(1, 2) });
  const employer = (on) => ({ table: 'companies', on, fields: ['name'], global: chance(0.3) });
  const viewer = { table: 'people', on: 'viewer_id', fields: ['name', 'company'] };
  const members = {
    table: kinds.includes('staff') ? 'staff' : 'people',
    on: 'id',
    by: 'company',
    many: true,
    fields: kinds.includes('staff') ? ['name', 'employer'] : ['name'],
    orderBy: 'name desc',
    limit: MEMBERS_MAX,
  };
  const all = {
    seen: {
      stream: 'views',
      lookup: kinds.includes('staff')
        ? { viewer: { ...viewer, table: 'staff', fields: [...viewer.fields, 'employer'] } }
        : { viewer, employer: employer('viewer.company') },
    },
    staff: {
      table: 'people',
      lookup: { employer: { ...employer('company'), required: !kinds.includes('seen') && chance(0.3) } },
    },
    teams: { table: 'companies', lookup: { members } },
  };
  return Object.fromEntries(kinds.map((name) => [name, { ...all[name], ...options() }]));
}

const INDEXED = {
  people: { name: 'text', company: 'number' },
  seen: { id: 'number', 'viewer.name': 'text' },
  staff: { name: 'text', 'employer.name': 'text' },
};

export function chooseScenario() {
  const stages = pick(STAGES);
  const joins = joinsOf(stages.filter((name) => name !== 'counts'));
  const counts = {
    stream: joins.seen ? 'seen' : 'views',
    by: 'viewed_id',
    window: `${WINDOW_MS}ms`,
    grace: `${GRACE_MS}ms`,
    select: { views: 'count(*)', ids: 'sum(id)' },
    standbys: between(0, 1),
    partitions: between(1, 3),
  };
  const hasJoins = stages.length > 0;
  const from = pick(Object.keys(INDEXED).filter((name) => name === 'people' || joins[name]));
  const index =
    hasJoins && chance(0.6) ? undefined : { from, fields: INDEXED[from], backend: pick([undefined, 'server']) };
  const historyMs = pick([2500, 600_000, 600_000]);
  const table = () => ({ partitions: between(1, 4), history: `${historyMs}ms` });
  const views = { key: pick(['viewer_id', 'viewed_id']), partitions: between(1, 4), idle: pick(['forever', '700ms']) };
  const config = {
    connectors: {
      db: {
        postgres: 'postgres://simulated',
        heartbeat: pick(['600ms', '1s']),
        snapshotRate: pick([undefined, 16, 24]),
        tables: { people: { ...table(), changes: pick([undefined, 'edits']) }, companies: table() },
      },
    },
    streams: { views: { ...views, schema: 'view.avsc', id: 'id', time: 'at', maxSkew: `${MAX_SKEW_MS}ms` } },
    joins,
    aggregates: stages.includes('counts') ? { counts } : undefined,
    backends: { server: { opensearch: 'http://simulated' } },
    indexes: index && { found: index },
  };
  // The first two machines stand by for one another's connector and index.
  const alone = ['db', ...(index ? ['found'] : [])];
  const machines = Array.from({ length: hasJoins ? pick([2, 2, 3]) : 2 }, (_, number) => ({
    name: 'abc'[number],
    parts: [...(number < 2 ? alone : []), ...stages],
  }));
  const focus = pick([
    '',
    'postgres|connector',
    ...(hasJoins ? ['', '(begin|produce|commit|fence|beat|join) .*join|disk'] : []),
    ...(index ? ['index|search|generations'] : []),
  ]);
  const sometimes = (value) => (chance(0.6) ? value : undefined);
  return {
    config,
    files: { [CONFIG_PATH]: JSON.stringify(config), '/project/view.avsc': JSON.stringify(VIEW_SCHEMA) },
    machines,
    hasEvents: stages.includes('seen') || stages.includes('counts'),
    historyMs,
    roughMs: between(4000, 10_000),
    latencyMs: spread(2, 10),
    faults: {
      focus,
      share: spread(0.005, 0.04) * (focus ? 4 : 1),
      kinds: shuffle([...STEP_FAULTS]).slice(between(0, 5)),
    },
    broker: { sessionMs: between(2500, 4000), transactionMs: between(2000, 8000), disorder: pick([0, 0.1, 0.3]) },
    postgres: { senderTimeoutMs: between(1500, 4000), isIdentityFull: chance(0.15) },
    // Undefined leaves the product's own.
    limits: {
      connectorCommitBytes: sometimes(between(100, 600)),
      tableJoinCommitBytes: sometimes(between(50, 600)),
      tableJoinRowsPerSlice: sometimes(2),
      tableJoinChoresPerTurn: sometimes(2),
      trimEveryMs: sometimes(1000),
      timersPerRead: sometimes(2),
      storeRowsPerSlice: sometimes(2),
      documentsPerWrite: sometimes(3),
      buildCommitEveryMs: sometimes(5),
      outputCompactionLagMs: historyMs,
      leaseTimeoutMs: between(2800, 4000),
    },
  };
}
