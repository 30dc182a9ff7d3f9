// One worker's part in a join's group: it offers what it holds, and runs what it is dealt.
import { hasCode } from '../base/errors.ts';
import type { Reading } from '../base/metrics.ts';
import type { JoinConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import type { StageCounts, StageCut } from '../coordination/cuts.ts';
import { Lease } from '../coordination/lease.ts';
import { progressTopic } from '../coordination/progress.ts';
import { StageFeed, sumCounts } from '../coordination/stage-feed.ts';
import { assertContinues } from '../joins/plan.ts';
import { type Assignment, type Epoch, type Group, taskCountOf } from '../log/group.ts';
import { FETCH_WAIT_MS, type Position } from '../log/log.ts';
import { endOffsets } from '../log/offsets.ts';
import type { PreparedStage, Stores } from './engine.ts';
import { Input } from './input.ts';
import { readingsOf } from './readings.ts';
import { groupName, memberName } from './topics.ts';

export class Member {
  private readonly group: Group;
  private share: Assignment = { active: [], standby: [], taskCount: 0, members: [] };
  private running: { readonly inputs: readonly Input[]; readonly counts: StageCounts } | undefined;
  private earlierCounts = sumCounts([]);

  constructor(
    private readonly context: PartContext,
    private readonly join: JoinConfig,
    private readonly seat: number,
    private readonly stores: Stores,
  ) {
    this.group = context.log.group(groupName(context.names, join), memberName(context.names, join, context.id, seat));
  }

  readings = (): Reading[] => {
    const { join, seat, share, stores, running } = this;
    const counts = sumCounts([this.earlierCounts, ...(running ? [running.counts] : [])]);
    return readingsOf({
      labels: { join: join.name, worker: seat },
      share,
      stores,
      inputs: running?.inputs ?? [],
      counts,
    });
  };

  /** Returns when the tasks are to be dealt again, the plan is out of date, or `stop` aborts. */
  async serveTerm(assignment: PreparedStage, stop: AbortSignal): Promise<void> {
    const { stores, share } = this;
    const topics = Object.fromEntries(assignment.inputs.map(({ topic, starts }) => [topic, starts.length]));
    const stored = [...Array(taskCountOf({ topics })).keys()].filter((task) => stores.isStored(task));
    const term = await this.group.next({
      topics,
      standbys: this.join.standbys,
      active: share.active,
      standby: share.standby,
      stored,
    });
    try {
      await stores.hold([...term.active, ...term.standby]);
      this.announce(term);
      const hasWork = assignment.inputs.some(({ starts }) => term.active.some((task) => task < starts.length));
      await (hasWork ? this.work(assignment, term, stop) : this.standBy(term, stop));
    } catch (error) {
      if (!hasCode(error, 'FENCED')) throw error;
      this.context.logger(this.join.name, 'this worker is fenced: its tasks have been dealt again');
    } finally {
      term.writer.close();
      if (this.running) this.earlierCounts = sumCounts([this.earlierCounts, this.running.counts]);
      this.running = undefined;
    }
  }

  leave(): Promise<void> {
    return this.group.leave();
  }

  private announce(share: Assignment): void {
    const describe = ({ active, standby, taskCount }: Assignment): string =>
      `${active.length > 0 ? `runs tasks ${active.join(', ')}` : 'stands by, with no task'} of ${taskCount}${standby.length > 0 ? `, and keeps ${standby.join(', ')} warm` : ''}`;
    if (describe(share) !== describe(this.share))
      this.context.logger(this.join.name, `worker ${this.seat} ${describe(share)}`);
    this.share = share;
  }

  private async standBy(term: Epoch, stop: AbortSignal): Promise<void> {
    const reader = this.context.log.reader();
    try {
      while (!stop.aborted && !term.ending.aborted) {
        if (!(await this.stores.accept(await reader.fetch(this.stores.positions(), FETCH_WAIT_MS)))) return;
      }
    } finally {
      reader.close();
    }
  }

  /** The last word on each task, once no earlier owner can add to it. It is not the last if the term ends first. */
  private async takeOver({ active, members, ending }: Epoch): Promise<StageFeed> {
    const { log, names } = this.context;
    const feed = new StageFeed(progressTopic(names, this.join));
    await feed.refresh(log);
    // An open transaction of a worker that has gone would hold us up until it ran out of time.
    const records = active.flatMap((task) => feed.ofTask(task) ?? []).filter(({ state }) => state === 'running');
    for (const owner of new Set(records.map(({ owner, seat }) => memberName(names, this.join, owner, seat!)))) {
      if (!members.includes(owner)) (await log.writer(owner)).close();
    }
    await feed.refresh(log, { settled: true, signal: ending });
    return feed;
  }

  private async work(assignment: PreparedStage, term: Epoch, stop: AbortSignal): Promise<void> {
    const { context } = this;
    const { plan, schemaId } = assignment;
    const { active, taskCount, writer } = term;
    const feed = await this.takeOver(term);
    if (term.ending.aborted) return;
    for (const task of active) assertContinues(plan, feed.ofTask(task)?.cut);
    const inputs = assignment.inputs.flatMap(({ number, topic, starts }) =>
      active.flatMap((task) =>
        task < starts.length
          ? new Input(number, topic, task, feed.ofTask(task)?.cut?.inputs[topic]?.[task] ?? starts[task]!)
          : [],
      ),
    );
    const offsets = Object.fromEntries(assignment.inputs.map(({ topic, starts }) => [topic, starts.map(() => 0)]));
    for (const { topic, partition, offset } of inputs) offsets[topic]![partition] = offset;
    const { fingerprint, traits } = plan;
    const outputs: StageCut['outputs'] = {};
    for (const topic of assignment.outputs) outputs[topic] = await endOffsets(context.log, topic);
    const counts = sumCounts([]);
    const shift = assignment.begin({
      active,
      inputs,
      counts,
      before: active.flatMap((task) => feed.ofTask(task) ?? []),
    });
    const cut: StageCut = {
      fingerprint,
      traits,
      schemaId,
      inputs: offsets,
      outputs,
      watermarkMs: 0,
      counts: feed.countsOf(active),
      table: shift.table,
      clock: shift.clock,
    };

    this.running = { inputs, counts };
    const share = {
      seat: this.seat,
      tasks: { own: active, count: taskCount },
      consumed: (done: StageCut): Position[] =>
        inputs.map(({ topic, partition }) => ({ topic, partition, offset: done.inputs[topic]![partition]! })),
      staysOn: (error: unknown): boolean => error === undefined && !stop.aborted,
    };
    await Lease.use(context, { topic: feed.topic, writer, cut, share }, stop, (lease) => shift.run(lease, term.ending));
  }
}
