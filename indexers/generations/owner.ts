// The owner of an index: it carries out what the ledger says, and reports how far each generation is.

import { isDeepStrictEqual } from 'node:util';
import { explain } from '../../base/errors.ts';
import { formatCount } from '../../base/format.ts';
import { PROGRESS_EVERY_MS } from '../../base/logger.ts';
import type { TaskGroup } from '../../base/tasks.ts';
import { Bell, every } from '../../base/time.ts';
import { tuning } from '../../base/tuning.ts';
import type { IndexCut } from '../../coordination/cuts.ts';
import type { Lease } from '../../coordination/lease.ts';
import { TableLedger } from '../../coordination/table-ledger.ts';
import { fieldsIn } from '../../sql/tree.ts';
import type { IndexDependencies } from '../backends/backends.ts';
import type { Generation, Generations, Intent } from './generations.ts';
import { describeBuild, Supervisor } from './supervisor.ts';
import { whileAligned } from './switching.ts';
import { verify } from './verify.ts';

const TICK_MS = 200;

export class Owner {
  private readonly tablesRead = new Set<string>();
  private readonly supervisors = new Map<string, { readonly supervisor: Supervisor; stop(): Promise<void> }>();
  private readonly news = new Bell();
  /** The revision up to which moves and drops have been carried out. */
  private revision = -1;
  private problem: string | undefined;
  private reported: IndexCut | undefined;

  constructor(
    private readonly dependencies: IndexDependencies,
    private readonly index: string,
    private readonly lease: Lease<IndexCut>,
    private readonly generations: Generations,
    private readonly tasks: TaskGroup,
  ) {}

  run(): Promise<void> {
    const { generations, tasks, news, supervisors, dependencies } = this;
    tasks.signal.addEventListener('abort', () => news.ring());
    tasks.start((signal) => generations.ledger.follow(signal, () => news.ring()));
    // Files of another log, or of generations that were dropped on another machine.
    dependencies.backends.sqlite.sweep(
      this.index,
      (id) => !generations.state.generations.some((kept) => kept.id === id),
    );
    this.startSupervisors();
    tasks.start(() => this.obey());
    tasks.start(() => this.verifyOnRequest());
    return dependencies.context.metrics.during(
      () => [...supervisors.values()].flatMap(({ supervisor }) => supervisor.readings()),
      () => this.report(),
    );
  }

  private startSupervisors(): void {
    for (const generation of this.generations.state.generations) {
      const known = this.supervisors.get(generation.id)?.supervisor;
      // One that has stopped gets another try with each command.
      if (known && !known.hasStopped) continue;
      const supervisor = known ?? new Supervisor(this.dependencies, generation);
      supervisor.look();
      const stop = this.tasks.start((signal) =>
        supervisor.run(signal).catch((error: unknown) => {
          if (generation === this.generations.state.live) throw error;
        }),
      );
      this.supervisors.set(generation.id, { supervisor, stop });
    }
  }

  /** One loop makes every change to the alias, so that they never cross. */
  private async obey(): Promise<void> {
    const { generations, news } = this;
    for (let tidiedAtMs = 0; !this.tasks.signal.aborted; ) {
      const { revision, state } = generations;
      const isNews = revision !== this.revision;
      if (isNews) this.startSupervisors();
      if (state.intent) await this.move(state.intent);
      else if (isNews || Date.now() - tidiedAtMs > tuning.aliasCheckEveryMs) {
        if (isNews) await this.noteColumns();
        tidiedAtMs = (await this.tidy()) ? Date.now() : 0;
        this.revision = revision;
        if (isNews) news.ring();
      }
      const waitMs = Math.max(TICK_MS, tidiedAtMs + tuning.aliasCheckEveryMs - Date.now());
      if (revision === generations.revision && !this.tasks.signal.aborted) await news.wait(waitMs);
    }
  }

  private async move(intent: Intent): Promise<void> {
    const { generations, dependencies, tasks } = this;
    const { id, percent, force } = intent;
    const { live, trial } = generations.state;
    const supervisorOf = (generation: Generation): Supervisor => this.supervisors.get(generation.id)!.supervisor;
    const target = generations.all.get(id)!;
    const share = target === trial?.generation ? trial.percent : 0;
    const isLiveGaining = target === live || percent < (trial?.percent ?? 0);
    const gaining = [...(percent > share ? [target] : []), ...(isLiveGaining ? [live!] : [])].map(supervisorOf);
    const serving = [live!, ...(trial ? [trial.generation] : [])].map(supervisorOf);
    const conclude = (reason?: string): Promise<void> =>
      generations.record((state) => {
        if (state.intent !== intent) return undefined;
        return reason === undefined ? { action: 'switched', id } : { action: 'abandoned', id, reason };
      });
    try {
      await whileAligned(dependencies.backends, { gaining, serving, force }, tasks.signal, async () => {
        if (percent === 100) await this.point(target, force);
        await this.confirm();
        await conclude();
      });
      this.log(
        percent === 100
          ? `generation ${target.number} is live`
          : `generation ${target.number} gets ${percent}% of the queries`,
      );
    } catch (error) {
      // The next owner finds the intent, and reads the alias to learn how far we came.
      if (tasks.signal.aborted) return;
      await this.confirm();
      await conclude(explain(error));
      this.log(`the ${intent.action} to generation ${target.number} is abandoned: ${explain(error)}`);
    }
  }

  private async point(generation: Generation, force: boolean): Promise<void> {
    const backend = await this.dependencies.backends.get(generation.definition.backend);
    await backend.point?.(generation, { confirm: () => this.confirm(), force });
  }

  /** Throws if another process has become the owner. */
  private async confirm(): Promise<void> {
    await this.lease.commit([], () => this.reported ?? { revision: -1, generations: {} });
    await this.lease.settle();
  }

  /** Deletes what was dropped, and puts the alias right. False while the live generation is not ready for it. */
  private async tidy(): Promise<boolean> {
    const { generations, supervisors } = this;
    const { live, dropped } = generations.state;
    const isReady = supervisors.get(live!.id)!.supervisor.follower.isLevel;
    const chores = dropped.map((generation) => async (): Promise<void> => {
      const { id, definition } = generation;
      await supervisors.get(id)?.stop();
      supervisors.delete(id);
      await (await this.dependencies.backends.get(definition.backend)).drop(generation);
      await generations.record((state) => (state.dropped.includes(generation) ? { action: 'deleted', id } : undefined));
    });
    let problem: string | undefined;
    for (const chore of [...(isReady ? [() => this.point(live!, false)] : []), ...chores]) {
      await chore().catch((error: unknown) => {
        problem = explain(error);
      });
    }
    if (problem && problem !== this.problem && !this.tasks.signal.aborted) this.log(problem);
    this.problem = problem;
    return isReady || problem !== undefined;
  }

  private async verifyOnRequest(): Promise<void> {
    const { generations, tasks } = this;
    for (; !tasks.signal.aborted; await this.news.wait(tuning.aliasCheckEveryMs)) {
      const next = (): Generation | undefined => generations.state.generations.find((one) => one.awaitsVerification);
      for (let generation = next(); generation; generation = next()) {
        const { id } = generation;
        const verification = await verify(this.dependencies, generation, generations.state.live!, tasks.signal);
        if (tasks.signal.aborted) return;
        await generations.record(() => ({ action: 'verified', id, verification }));
      }
    }
  }

  /** So that `evert check`, wherever the table is captured, can tell what a change to it would break. */
  private async noteColumns(): Promise<void> {
    const definitions = this.generations.state.generations.flatMap(({ definition }) =>
      definition.kind === 'table' ? definition : [],
    );
    for (const { topic } of definitions) this.tablesRead.add(topic);
    for (const topic of this.tablesRead) {
      const paths = definitions
        .filter((definition) => definition.topic === topic)
        .flatMap(({ fields, where }) => [
          ...fields.map(({ path }) => path.split('.')),
          ...(where ? fieldsIn(where) : []),
        ]);
      const columns = paths.length > 0 ? Object.fromEntries(paths.map(([column]) => [column, null])) : null;
      await new TableLedger(this.dependencies.context, topic).recordReader(
        { kind: 'index', name: this.index },
        columns,
      );
    }
  }

  private async report(): Promise<void> {
    const { lease, tasks } = this;
    for (const isLineDue = every(PROGRESS_EVERY_MS); !tasks.signal.aborted; await this.news.wait(TICK_MS)) {
      const looks = [...this.supervisors.values()].map(({ supervisor }) => ({
        ...supervisor.generation,
        cut: supervisor.look(),
      }));
      for (const { id, number, isBuilt, cut } of looks)
        if (cut.ready && !isBuilt) await this.noteBuilt(id, number, cut.documents);
      const builds = looks.flatMap(({ number, cut }) =>
        cut.build ? `generation ${number}: ${describeBuild(cut.build)}` : [],
      );
      const problems = looks.flatMap(({ number, cut }) => (cut.problem ? `generation ${number}: ${cut.problem}` : []));
      if (isLineDue()) {
        if (builds.length > 0) this.log(builds.join('; '));
        lease.note = [...problems, ...(this.problem ? [this.problem] : []), ...builds].join('; ') || undefined;
      } else if (builds.length + problems.length === 0) lease.note = this.problem;
      const { revision, problem } = this;
      const cut: IndexCut = {
        revision,
        problem,
        generations: Object.fromEntries(looks.map(({ id, cut }) => [id, cut])),
      };
      if (isDeepStrictEqual(cut, this.reported)) continue;
      this.reported = cut;
      await lease.commit([], () => cut);
    }
  }

  private async noteBuilt(id: string, number: number, documents: number): Promise<void> {
    await this.generations.record(({ generations }) =>
      generations.some((other) => other.id === id && !other.isBuilt) ? { action: 'built', id } : undefined,
    );
    this.log(`generation ${number} is built, with ${formatCount(documents)} documents`);
  }

  private log(message: string): void {
    this.dependencies.context.logger(this.index, message);
  }
}
