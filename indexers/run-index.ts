// The owner of an index: it carries out what the ledger says, and reports how far each generation is.
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { formatCount, PROGRESS_EVERY_MS } from '../base/logger.ts';
import { TaskGroup } from '../base/tasks.ts';
import { every, pause } from '../base/time.ts';
import { Claim } from '../log/claim.ts';
import type { IndexCut } from '../log/cuts.ts';
import type { Site } from '../log/site.ts';
import { TableNotes } from '../log/table-notes.ts';
import type { Registry } from '../schema/registry.ts';
import type { Definition } from './definition.ts';
import { Follower } from './follower.ts';
import { type Generation, Generations } from './generations.ts';
import { IndexFolder } from './sqlite/files.ts';

const TICK_MS = 200;

/** Gives the definition of the first generation, once the source is there to build it from. */
export type Define = (claim: Claim<IndexCut>) => Promise<Definition>;

export function runIndex(
  site: Site,
  registry: Registry,
  index: string,
  define: Define,
  stop: AbortSignal,
): Promise<void> {
  return Claim.hold<IndexCut>(site, { kind: 'index', name: index }, stop, async (claim) => {
    const generations = new Generations(site, index);
    if (!(await generations.read()).live) {
      const definition = await define(claim);
      await generations.record(({ live }) => (live ? undefined : { action: 'create', id: randomUUID(), definition }));
    }
    await TaskGroup.run(claim.signal, (tasks) => new Owner(site, registry, index, claim, generations, tasks).run());
  });
}

class Owner {
  private readonly folder: IndexFolder;
  private readonly tablesRead = new Set<string>();
  private readonly followers = new Map<string, { follower: Follower; stop(): Promise<void> }>();

  constructor(
    private readonly site: Site,
    private readonly registry: Registry,
    private readonly index: string,
    private readonly claim: Claim<IndexCut>,
    private readonly generations: Generations,
    private readonly tasks: TaskGroup,
  ) {
    this.folder = new IndexFolder(site.stateDirectory({ kind: 'index', name: index }));
    this.folder.create();
  }

  async run(): Promise<void> {
    const { generations, tasks, claim } = this;
    const isReportDue = every(PROGRESS_EVERY_MS);
    tasks.start((signal) => generations.ledger.follow(signal));
    for (let revision = -1, reported: IndexCut | undefined; !tasks.signal.aborted; await pause(TICK_MS, tasks.signal)) {
      if (revision !== generations.revision) {
        revision = generations.revision;
        await this.carryOut();
      }
      for (const generation of generations.state.generations) await this.noteIfBuilt(generation);
      if (isReportDue()) this.report();
      const cuts = [...this.followers].map(([id, { follower }]) => [id, follower.cut]);
      const cut: IndexCut = { revision, generations: Object.fromEntries(cuts) };
      if (!isDeepStrictEqual(cut, reported)) await claim.commit([], () => cut);
      reported = cut;
    }
  }

  private async carryOut(): Promise<void> {
    const { folder, followers } = this;
    const { generations, live } = this.generations.state;
    const isDropped = (id: string): boolean => !generations.some((generation) => generation.id === id);
    folder.setLive(live!.id);
    for (const [id, { stop }] of followers) {
      if (!isDropped(id)) continue;
      await stop();
      followers.delete(id);
    }
    folder.removeGenerations(isDropped);
    for (const generation of generations) {
      if (followers.has(generation.id)) continue;
      const follower = new Follower(this.site, this.registry, this.index, generation, folder);
      followers.set(generation.id, { follower, stop: this.tasks.start((signal) => follower.run(signal)) });
    }
    await this.noteColumns(generations);
  }

  /** So that `evert check`, wherever the table is captured, can tell what a change to it would break. */
  private async noteColumns(generations: readonly Generation[]): Promise<void> {
    const definitions = generations.flatMap(({ definition }) => (definition.kind === 'table' ? definition : []));
    for (const { topic } of definitions) this.tablesRead.add(topic);
    for (const topic of this.tablesRead) {
      const columns = definitions.flatMap((other) =>
        other.topic === topic ? other.fields.map(({ path }) => [path, null]) : [],
      );
      await new TableNotes(this.site, topic).noteReader(
        { kind: 'index', name: this.index },
        columns.length > 0 ? Object.fromEntries(columns) : null,
      );
    }
  }

  private report(): void {
    this.claim.note =
      [...this.followers.values()].flatMap(({ follower }) => follower.progress ?? []).join('; ') || undefined;
    if (this.claim.note) this.site.logger(this.index, this.claim.note);
  }

  private async noteIfBuilt({ id, number, isBuilt }: Generation): Promise<void> {
    const cut = this.followers.get(id)?.follower.cut;
    if (isBuilt || !cut?.ready) return;
    await this.generations.record(({ generations }) =>
      generations.some((other) => other.id === id && !other.isBuilt) ? { action: 'built', id } : undefined,
    );
    this.site.logger(this.index, `generation ${number} is built, with ${formatCount(cut.documents)} documents`);
  }
}
