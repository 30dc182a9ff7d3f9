// One worker's part in a join's group: it offers what it holds, and runs what it is dealt.
import { hasCode } from '../base/errors.ts';
import type { Reading } from '../base/metrics.ts';
import type { JoinConfig } from '../config/config.ts';
import { Claim } from '../log/claim.ts';
import type { JoinCut } from '../log/cuts.ts';
import { type Group, type Share, type Term, taskCountOf } from '../log/group.ts';
import { JoinFeed, sumCounts } from '../log/join-feed.ts';
import { FETCH_WAIT_MS, type Position } from '../log/log.ts';
import { progressTopic } from '../log/progress.ts';
import type { Site } from '../log/site.ts';
import { Input } from './input.ts';
import { Joiner } from './joiner.ts';
import { assertContinues } from './plan.ts';
import { readingsOf } from './readings.ts';
import type { SetUp } from './set-up.ts';
import type { Tables } from './tables.ts';
import { groupName, memberName } from './topics.ts';
import { Worker } from './worker.ts';

export class Member {
  private readonly group: Group;
  private share: Share = { active: [], standby: [], taskCount: 0, members: [] };
  private running: { readonly inputs: readonly Input[]; readonly joiner: Joiner } | undefined;
  private earlierCounts = sumCounts([]);

  constructor(
    private readonly site: Site,
    private readonly join: JoinConfig,
    private readonly seat: number,
    private readonly tables: Tables,
  ) {
    this.group = site.log.group(groupName(site.names, join), memberName(site.names, join, site.id, seat));
  }

  readings = (): Reading[] => {
    const { join, seat, share, tables, running } = this;
    const counts = sumCounts([this.earlierCounts, ...(running ? [running.joiner.counts] : [])]);
    return readingsOf({
      labels: { join: join.name, worker: seat },
      share,
      tables,
      inputs: running?.inputs ?? [],
      counts,
    });
  };

  /** Returns when the tasks are to be dealt again, the plan is out of date, or `stop` aborts. */
  async serveTerm(setUp: SetUp, stop: AbortSignal): Promise<void> {
    const { tables, share } = this;
    const topics = Object.fromEntries(setUp.inputs.map(({ topic, starts }) => [topic, starts.length]));
    const stored = [...Array(taskCountOf({ topics })).keys()].filter((task) =>
      tables.copies.some((copy) => copy.isStored(task)),
    );
    const term = await this.group.next({
      topics,
      standbys: this.join.standbys,
      active: share.active,
      standby: share.standby,
      stored,
    });
    try {
      await tables.hold([...term.active, ...term.standby]);
      this.announce(term);
      const hasWork = setUp.inputs.some(({ starts }) => term.active.some((task) => task < starts.length));
      await (hasWork ? this.work(setUp, term, stop) : this.standBy(term, stop));
    } catch (error) {
      if (!hasCode(error, 'FENCED')) throw error;
      this.site.logger(this.join.name, 'this worker is fenced: its tasks have been dealt again');
    } finally {
      term.writer.close();
      if (this.running) this.earlierCounts = sumCounts([this.earlierCounts, this.running.joiner.counts]);
      this.running = undefined;
    }
  }

  leave(): Promise<void> {
    return this.group.leave();
  }

  private announce(share: Share): void {
    const describe = ({ active, standby, taskCount }: Share): string =>
      `${active.length > 0 ? `runs tasks ${active.join(', ')}` : 'stands by, with no task'} of ${taskCount}${standby.length > 0 ? `, and keeps ${standby.join(', ')} warm` : ''}`;
    if (describe(share) !== describe(this.share))
      this.site.logger(this.join.name, `worker ${this.seat} ${describe(share)}`);
    this.share = share;
  }

  private async standBy(term: Term, stop: AbortSignal): Promise<void> {
    const reader = this.site.log.reader();
    try {
      while (!stop.aborted && !term.ending.aborted) {
        if (!(await this.tables.accept(await reader.fetch(this.tables.positions(), FETCH_WAIT_MS)))) return;
      }
    } finally {
      reader.close();
    }
  }

  /** The last word on each task, once no earlier owner can add to it. */
  private async takeOver({ active, members }: Term): Promise<JoinFeed> {
    const { log, names } = this.site;
    const feed = new JoinFeed(progressTopic(names, this.join));
    await feed.refresh(log);
    // An open transaction of a worker that has gone would hold us up until it ran out of time.
    const records = active.flatMap((task) => feed.ofTask(task) ?? []).filter(({ state }) => state === 'running');
    for (const owner of new Set(records.map(({ owner, seat }) => memberName(names, this.join, owner, seat!)))) {
      if (!members.includes(owner)) (await log.writer(owner)).close();
    }
    await feed.refresh(log, { settled: true });
    return feed;
  }

  private async work(setUp: SetUp, term: Term, stop: AbortSignal): Promise<void> {
    const { site, join, tables } = this;
    const { plan, outputSchemaId: schemaId, outputs } = setUp;
    const { active, taskCount, writer } = term;
    const feed = await this.takeOver(term);
    for (const task of active) assertContinues(plan, feed.ofTask(task)?.cut);
    const inputs = setUp.inputs.flatMap(({ number, topic, starts }) =>
      active.flatMap((task) =>
        task < starts.length
          ? new Input(number, topic, task, feed.ofTask(task)?.cut?.inputs[topic]?.[task] ?? starts[task]!)
          : [],
      ),
    );
    const offsets = Object.fromEntries(setUp.inputs.map(({ topic, starts }) => [topic, starts.map(() => 0)]));
    for (const { topic, partition, offset } of inputs) offsets[topic]![partition] = offset;
    const { fingerprint, traits } = plan;
    const cut: JoinCut = {
      fingerprint,
      traits,
      schemaId,
      inputs: offsets,
      outputs,
      watermarkMs: 0,
      counts: feed.countsOf(active),
    };

    const own = tables.copies.map(({ tasks, step }) =>
      Array.from({ length: step.partitions ?? 1 }, (_, task) =>
        step.partitions === undefined || active.includes(task) ? tasks.get(task) : undefined,
      ),
    );
    const joiner = new Joiner({ ...setUp, tables: own }, sumCounts([]));
    this.running = { inputs, joiner };
    const share = {
      seat: this.seat,
      tasks: { own: active, count: taskCount },
      consumed: (done: JoinCut): Position[] =>
        inputs.map(({ topic, partition }) => ({ topic, partition, offset: done.inputs[topic]![partition]! })),
      staysOn: (error: unknown): boolean => error === undefined && !stop.aborted,
    };
    await Claim.use(site, { topic: feed.topic, writer, cut, share }, stop, (claim) =>
      new Worker(site, join, claim, tables, joiner, inputs).run(term.ending),
    );
  }
}
