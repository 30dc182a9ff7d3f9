// The life of an index, as a list of entries that every process reads the same way.
import { hostname } from 'node:os';
import { Ledger } from '../log/ledger.ts';
import type { Site } from '../log/site.ts';
import type { Definition } from './definition.ts';

export type Step =
  | { readonly action: 'create'; readonly id: string; readonly definition: Definition }
  | { readonly action: 'built' | 'cutover' | 'rollback' | 'drop'; readonly id: string };

type Entry = Step & { readonly atMs: number; readonly by: string };

export interface Generation {
  /** Unique for ever, so that a file of another log is never taken for this one's. */
  readonly id: string;
  readonly number: number;
  readonly definition: Definition;
  readonly createdAtMs: number;
  /** Whether it has caught up once. */
  isBuilt: boolean;
}

export interface IndexState {
  /** Oldest first, without those that were dropped. */
  generations: Generation[];
  live?: Generation;
  /** What was live before the last cutover. */
  fallback?: Generation;
}

export class Generations {
  readonly ledger: Ledger<Entry>;

  constructor(site: Site, index: string) {
    this.ledger = new Ledger(site.log, site.names.internal('generations', index));
  }

  get revision(): number {
    return this.ledger.entries.length;
  }

  get state(): IndexState {
    const state: IndexState = { generations: [] };
    let created = 0;
    for (const entry of this.ledger.entries) {
      if (entry.action === 'create') {
        const { id, definition, atMs } = entry;
        state.generations.push({ id, number: ++created, definition, createdAtMs: atMs, isBuilt: false });
      }
      const generation = state.generations.find(({ id }) => id === entry.id)!;
      if (entry.action === 'built') generation.isBuilt = true;
      if (entry.action === 'cutover') state.fallback = state.live;
      if (entry.action === 'cutover' || entry.action === 'rollback' || !state.live) state.live = generation;
      if (entry.action === 'drop') state.generations = state.generations.filter((other) => other !== generation);
      if (entry.action === 'drop' && state.fallback === generation) state.fallback = undefined;
    }
    return state;
  }

  async read(): Promise<IndexState> {
    await this.ledger.refresh();
    return this.state;
  }

  /** `decide` is asked again if another process changes the state first. */
  record(decide: (state: IndexState) => Step | undefined): Promise<void> {
    return this.ledger.append(() => {
      const step = decide(this.state);
      return step && { ...step, atMs: Date.now(), by: hostname() };
    });
  }
}
