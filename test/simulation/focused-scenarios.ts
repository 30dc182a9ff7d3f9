// Scenarios in which one rare situation is common. Each overrides some of what scenario.ts chooses, and the seed still
// decides the rest. They are short and have no other faults, so that they are cheap to run.
import { merge } from './scenario.ts';

const BASE = {
  stages: [],
  index: false,
  machineCount: 1,
  historyMs: 600_000,
  faultsFromMs: 1500,
  healsAtMs: 4000,
  faults: [],
  disruptions: [],
  workload: { truncateEveryMs: Infinity },
};

const focused = (...layers) => layers.reduce(merge, BASE);

/** Stalls these steps every time. */
const slow = (steps, forMs) => ({ steps, kinds: ['stall'], share: Infinity, forMs });

const WITH_EDITS = { config: { connectors: { db: { tables: { people: { changes: 'edits' } } } } } };
const LOCAL_INDEX = { index: { from: 'people', backend: undefined } };

/** The tables are loaded early, so that the faults meet parts that have caught up. */
const QUICK_LOAD = {
  latencyMs: 2,
  config: { connectors: { db: { snapshotRate: undefined } } },
  broker: { disorder: 0, transactionMs: 8000 },
  tuning: { connectorCommitBytes: undefined, tableJoinCommitBytes: undefined },
};

/** The connector commits after every few changes, and so most often within a Postgres transaction. */
const LARGE_TRANSACTIONS = {
  workload: { changesPerStatement: [8], transactEveryMs: 400 },
  tuning: { connectorCommitBytes: 100 },
};

/** A standby takes the lease and the slot well before a freeze of this length ends. */
const OUTLASTS_LEASE = { kinds: ['freeze before'], forMs: [5000, 5500] };
const QUICK_TAKEOVER = { machineCount: 2, tuning: { leaseTimeoutMs: 2800 }, postgres: { senderTimeoutMs: 1500 } };

/** A commit fails, so the connector ends with a draft that is ahead of its committed cut. */
export const FAILED_CONNECTOR_COMMITS = focused({
  faults: [{ steps: '^produce .*connector', kinds: ['lose request'], share: 0.5 }],
});

/** The connector freezes with a commit in hand, and sends it after its successor has stored the same changes. */
export const CONNECTOR_FROZEN_BEFORE_COMMIT = focused(QUICK_TAKEOVER, WITH_EDITS, {
  healsAtMs: 3000,
  faults: [{ steps: '^begin .*connector', share: 1, ...OUTLASTS_LEASE }],
});

/** The connector freezes before it reads its slot, and then finds the slot that its successor has made. */
export const CONNECTOR_FROZEN_AT_START = focused(QUICK_TAKEOVER, {
  faultsFromMs: 0,
  healsAtMs: 1500,
  faults: [{ steps: '^postgres read the slot', share: 1, ...OUTLASTS_LEASE }],
});

/** The connector restarts after it has committed a part of a transaction. */
export const RESTARTS_WITHIN_TRANSACTION = focused(LARGE_TRANSACTIONS, WITH_EDITS, {
  healsAtMs: 3000,
  faults: [{ steps: '^commit records .*connector', kinds: ['lose reply'], share: 0.5 }],
});

/** Rows change between the read of a chunk and its barrier. */
export const CHANGES_DURING_SNAPSHOT = focused({
  faultsFromMs: 0,
  healsAtMs: 2500,
  workload: { transactEveryMs: 100 },
  faults: [{ steps: '^postgres write a barrier', kinds: ['stall'], share: 1, forMs: [100, 400] }],
});

/** It takes no fault: the workload sends events about rows whose changes are still on their way. */
export const EVENTS_AT_CHANGES = focused(QUICK_LOAD, { stages: ['seen'], workload: { eventsEveryMs: 120 } });

/** One worker's open transaction hides the other's later cuts, and the other is killed and reads its own last cut. */
export const TAKEOVER_BEHIND_OPEN_TRANSACTION = focused(QUICK_LOAD, {
  stages: ['seen'],
  machineCount: 2,
  partitions: 2,
  faultsFromMs: 3000,
  healsAtMs: 5000,
  workload: { eventsEveryMs: 150, transactEveryMs: 200 },
  faults: [
    { steps: '^commit offsets .*join', kinds: ['stall'], share: 0.7, forMs: [3000, 3500] },
    { steps: '^commit records .*join', kinds: ['kill after'], share: 0.7 },
  ],
});

/** A worker learns too late that its commit succeeded, so its changelog has changes that its disk lacks. */
export const STATE_BEHIND_CHANGELOG = focused({
  stages: ['staff'],
  faultsFromMs: 0,
  healsAtMs: 3000,
  faults: [{ steps: '^commit records .*join', kinds: ['lose reply'], share: 0.5 }],
});

/** The index's topic often ends within a Postgres transaction. */
export const INDEX_OF_LARGE_TRANSACTIONS = focused(LARGE_TRANSACTIONS, LOCAL_INDEX, { healsAtMs: 3000 });

/** The follower restarts again and again while its topic ends within a transaction, and is slow to read the cut. */
export const FOLLOWER_STARTS_WITHIN_TRANSACTION = focused(QUICK_LOAD, LARGE_TRANSACTIONS, LOCAL_INDEX, {
  healsAtMs: 6000,
  workload: { transactEveryMs: 150, statementsPerTransaction: [1] },
  faults: [
    { steps: '^identify people', kinds: ['lose reply'], share: 0.7 },
    slow('^list offsets of .*progress.connector', [300, 600]),
  ],
});

/** Writes to the search server are lost, so the follower restarts from whatever checkpoint it has stored. */
export const LOST_INDEX_WRITES = focused(QUICK_LOAD, {
  index: { from: 'people', backend: 'server' },
  healsAtMs: 3000,
  faults: [{ steps: '^search server write', kinds: ['lose request'], share: Infinity }],
});

/** People keep moving to companies that their task must ask another task about, and events look them up meanwhile. */
export const ROWS_THAT_WAIT = focused(QUICK_LOAD, {
  stages: ['staff', 'seen'],
  partitions: 3,
  faultsFromMs: 2500,
  healsAtMs: 5000,
  config: { joins: { staff: { lookup: { employer: { global: false } } } } },
  workload: {
    rows: { people: 2, companies: 8 },
    transactEveryMs: 120,
    changesPerStatement: [1],
    eventsEveryMs: 100,
    phases: [{ fromMs: 2500, peopleShare: 0.9 }],
    keepsCompany: 0,
  },
  faults: [slow('^begin .*join.staff', [50, 150])],
});

const TEAMS_OVER_STAFF = {
  stages: ['staff', 'teams'],
  partitions: 1,
  config: { joins: { staff: { lookup: { employer: { required: false } } } } },
  faultsFromMs: 3000,
  healsAtMs: 6000,
};

/**
 * `teams` stalls at its next poll, and then reads all that `staff` wrote meanwhile, together with a later watermark.
 */
const STALLED_TEAMS = { steps: '^fetch .*progress.join.staff', kinds: ['stall'], share: 1, forMs: [4500, 5000] };

/** Companies are renamed, and their people change while the refreshes of their rows are still waiting their turn. */
export const CHANGES_AHEAD_OF_REFRESHES = focused(QUICK_LOAD, TEAMS_OVER_STAFF, {
  workload: {
    rows: { people: 6, companies: 6 },
    transactEveryMs: 25,
    statementsPerTransaction: [1],
    changesPerStatement: [1],
    phases: [
      { fromMs: 4500, peopleShare: 0 },
      { fromMs: 4700, peopleShare: 1 },
    ],
    keepsCompany: 1,
  },
  tuning: { tableJoinChoresPerTurn: 1 },
  faults: [slow('^fetch people', [500, 600]), STALLED_TEAMS],
});

/** Each row of `staff` changes several times, and the log is compacted, while `teams` stalls. */
export const COMPACTION_AHEAD_OF_READER = focused(QUICK_LOAD, TEAMS_OVER_STAFF, {
  workload: { rows: { people: 3, companies: 2 }, transactEveryMs: 200, phases: [{ fromMs: 4500, peopleShare: 0.7 }] },
  faults: [STALLED_TEAMS],
  disruptions: [{ kind: 'compact', everyMs: 200 }],
});
