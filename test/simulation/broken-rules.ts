// The safety rules that the simulation can break, to show that its checks notice. Each entry has:
//   break    breaks the rule, and returns a function that restores it
//   problem  what the checks must then report
//   focus    a scenario in which the rule is often needed
import { parseLsn } from '../../connectors/protocol/lsn.ts';
import { SnapshotWindow } from '../../connectors/snapshots/snapshot-window.ts';
import { ChangeStream } from '../../connectors/writing/change-stream.ts';
import { Committer } from '../../connectors/writing/committer.ts';
import { PartContext } from '../../coordination/context.ts';
import { Lease } from '../../coordination/lease.ts';
import { Boundaries } from '../../indexers/feed/boundaries.ts';
import { Follower } from '../../indexers/feed/follower.ts';
import { Home } from '../../joins/table-table/home.ts';
import { Lookup } from '../../runtime/lookups/lookup.ts';
import { Member } from '../../runtime/member.ts';
import { TaskStates } from '../../runtime/task-states.ts';
import { Broker } from './broker.ts';
import * as focus from './focused-scenarios.ts';
import { override } from './override.ts';

const STALE_TEAM = /^at the watermark \d+, teams still has /;
const HALF_A_TRANSACTION = /^the index shows what the table never held/;

export const BROKEN_RULES = {
  /** The slot is confirmed up to changes that the log may never get. */
  'acknowledge-before-commit': {
    break: () => override(Committer.prototype, 'confirmableLsn', ({ draft }) => parseLsn(draft.current.lsn)),
    problem: /has given up: SLOT_LOST: .* moved on/,
    focus: focus.FAILED_CONNECTOR_COMMITS,
  },

  /** Each owner of a part writes under an id of its own, and so fences nobody. */
  'skip-the-fence': {
    break: () => override(PartContext.prototype, 'writerId', ({ id }, writerId, part) => `${writerId(part)}.${id}`),
    problem: /^below the cut at |^edits has the change .* twice|(people|companies) has .*, and should have /,
    focus: focus.CONNECTOR_FROZEN_BEFORE_COMMIT,
  },

  /** Once a table has a watermark at all, an event is joined with whatever rows it has so far. */
  'ignore-the-cut': {
    break: () =>
      override(
        Lookup.prototype,
        'givesUp',
        (_, givesUp, table, ...rest) => table.watermarkMs >= 0 || givesUp(table, ...rest),
      ),
    problem: /^event \d+ has the .*, and at its time that was /,
    focus: focus.EVENTS_AT_CHANGES,
  },

  /** A worker takes a task over without waiting for the open transactions of its progress topic. */
  'take-over-unsettled': {
    break: () => override(Member.prototype, 'readSettledCuts', ({ context }, _, feed) => feed.refresh(context.log)),
    problem: /^seen has event \d+ [2-9] times/,
    focus: focus.TAKEOVER_BEHIND_OPEN_TRANSACTION,
  },

  /** A snapshot's row is written over a later change. */
  'copy-over-changes': {
    break: () => override(SnapshotWindow.prototype, 'reconcile', (_window, _reconcile, _key, read) => read),
    problem: /^below the cut at /,
    focus: focus.CHANGES_DURING_SNAPSHOT,
  },

  /** A connector that stopped within a transaction stores all of it again. */
  'forget-the-resume-point': {
    break: () => override(ChangeStream.prototype, 'isChangeStored', () => false),
    problem: /^edits has the change .* twice/,
    focus: focus.RESTARTS_WITHIN_TRANSACTION,
  },

  /** A task goes on with whatever state is on its disk, and does not read its changelog. */
  'skip-the-restore': {
    break: () =>
      override(TaskStates.prototype, 'restore', (_, restore, tasks, lease, reader) =>
        restore(tasks, lease, reader, AbortSignal.abort()),
      ),
    problem: /^staff has .*, and should have /,
    focus: focus.STATE_BEHIND_CHANGELOG,
  },

  /** An index of a table commits wherever a fetch ends, as one of a stream does. */
  'index-between-cuts': {
    break: () =>
      override(Boundaries, 'of', (_, of, context, definition) => of(context, { ...definition, kind: 'stream' })),
    problem: HALF_A_TRANSACTION,
    focus: focus.INDEX_OF_LARGE_TRANSACTIONS,
  },

  /** An index stores its offsets before the documents that they stand for. */
  'checkpoint-before-documents': {
    break: () =>
      override(Follower.prototype, 'writeDocumentsThenCheckpoint', async (follower, _, isAtGoal) => {
        await follower.storeCheckpoint(isAtGoal);
        await follower.flushDocuments();
      }),
    problem: /^generation .* has .*, and should have /,
    focus: focus.LOST_INDEX_WRITES,
  },

  // The rest bring back faults that the simulation has found.

  /** An owner that has been replaced does not learn that it is fenced, and gives up over its successor's work. */
  'trust-a-zombie': {
    break: () =>
      override(Lease.prototype, 'release', async (_, release, error) => {
        await release(error);
      }),
    problem: /has given up: SLOT_(TAKEN|LOST)/,
    focus: focus.CONNECTOR_FROZEN_AT_START,
  },

  /** A row of a join of tables that waits for an answer forgets since when, and what its output was made from. */
  'forget-the-standing-row': {
    break() {
      const forgetWait = (row) => row && { ...row, waiting: undefined };
      const restores = [
        override(Home.prototype, 'write', (_, write, key, base, before, ...rest) =>
          write(key, base, forgetWait(before), ...rest),
        ),
        override(Home.prototype, 'release', (_, release, key, before, after, timeMs) =>
          release(key, before, forgetWait(after), timeMs),
        ),
      ];
      return () => {
        for (const restore of restores) restore();
      };
    },
    problem: /^event \d+ has the viewer .*, which is from before its time/,
    focus: focus.ROWS_THAT_WAIT,
  },

  /** A row of a join of tables takes the time of its last change, though it is the first to show an earlier one. */
  'hide-the-earlier-change': {
    break: () =>
      override(Home.prototype, 'write', (home, write, ...args) => {
        const { chores } = home;
        home.chores = { pendingMs: Infinity, add: chores.add.bind(chores) };
        write(...args);
        home.chores = chores;
      }),
    problem: STALE_TEAM,
    focus: focus.CHANGES_AHEAD_OF_REFRESHES,
  },

  /** A join's table is compacted at once, while its readers take its replaced rows to be there still. */
  'compact-the-output-at-once': {
    break: () =>
      override(Broker.prototype, 'ensureTopic', (_, ensureTopic, topic, settings) => {
        const isJoinedTable = ['staff', 'teams', 'counts'].includes(topic);
        return ensureTopic(
          topic,
          isJoinedTable ? { ...settings, cleanup: { ...settings.cleanup, lagMs: 0 } } : settings,
        );
      }),
    problem: STALE_TEAM,
    focus: focus.COMPACTION_AHEAD_OF_READER,
  },

  /** A follower that starts reads its topic's ends before the cut, and goes to the lesser. */
  'ends-before-the-cut': {
    break: () =>
      override(Boundaries.prototype, 'first', async ({ topic }, first, log) => {
        const earlyRanges = await log.ranges(topic);
        return first({ ranges: async () => earlyRanges });
      }),
    problem: HALF_A_TRANSACTION,
    focus: focus.FOLLOWER_STARTS_WITHIN_TRANSACTION,
  },
};
