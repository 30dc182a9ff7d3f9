// Which versions of which joins a deployment has in the log, so that one can be found after it has left the config.

import type { PartContext } from '../coordination/context.ts';
import { Ledger } from '../coordination/ledger.ts';

export interface JoinVersion {
  readonly name: string;
  readonly version: number;
  readonly createdAtMs: number;
  readonly topic: string;
  /** Its own topics besides that, and those of its tables. */
  readonly hops: readonly string[];
  readonly tables: readonly string[];
  /** Where in its stream it began, if not at the start. */
  readonly from?: readonly number[];
  /** The version of its state and its mail, and for a join of tables the schemas that they are kept in, by topic. */
  readonly frozen?: { readonly format: number; readonly schemas: Readonly<Record<string, string>> };
}

type Entry = JoinVersion & { readonly isDropped?: boolean };

export class JoinVersions {
  private readonly ledger: Ledger<Entry>;

  constructor(context: PartContext) {
    this.ledger = new Ledger(context.log, context.names.internal('joins'));
  }

  async read(): Promise<JoinVersion[]> {
    await this.ledger.refresh();
    return this.present();
  }

  async find({ name, version }: Pick<JoinVersion, 'name' | 'version'>): Promise<JoinVersion | undefined> {
    return (await this.read()).find((other) => other.name === name && other.version === version);
  }

  /** The first worker to come fixes the start for all. Later ones can only add topics. */
  async record(proposed: JoinVersion): Promise<JoinVersion> {
    const find = (): JoinVersion | undefined =>
      this.present().find(({ name, version }) => name === proposed.name && version === proposed.version);
    await this.ledger.append(() => {
      const known = find();
      if (!known) return proposed;
      const [hops, tables] = [
        new Set([...known.hops, ...proposed.hops]),
        new Set([...known.tables, ...proposed.tables]),
      ];
      return hops.size + tables.size > known.hops.length + known.tables.length
        ? { ...known, hops: [...hops], tables: [...tables] }
        : undefined;
    });
    return find()!;
  }

  recordDrop(version: JoinVersion): Promise<void> {
    return this.ledger.append(() => ({ ...version, isDropped: true }));
  }

  private present(): JoinVersion[] {
    const newest = new Map(this.ledger.entries.map((entry) => [`${entry.name}/${entry.version}`, entry]));
    return [...newest.values()].filter(({ isDropped }) => !isDropped);
  }
}
