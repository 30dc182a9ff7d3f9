import { join as joinPath } from 'node:path';
import { digest } from '../base/digest.ts';
import type { JoinConfig, LookupConfig, TableConfig } from '../config/config.ts';
import type { ConnectorCut, TableCut } from '../log/cuts.ts';
import type { Fetched, Position } from '../log/log.ts';
import { lagBehind } from '../log/offsets.ts';
import type { ProgressFeed } from '../log/progress.ts';
import type { Site } from '../log/site.ts';
import { projection } from '../schema/projection.ts';
import { BySchema, type Registry } from '../schema/registry.ts';
import { TableStore } from '../store/table-store.ts';
import type { Step } from './plan.ts';
import { TableTask } from './table-task.ts';

interface Followed {
  readonly table: TableConfig;
  readonly tasks: TableTask[];
  /** What the plan was made from. */
  readonly basis: string;
}

/** The local tables of one join, and the cuts of the connectors that fill them. */
export class Tables {
  private readonly feeds = new Map<string, ProgressFeed<ConnectorCut>>();
  private readonly followed: Followed[] = [];
  /** By topic and partition. Two lookups on one table share its fetches. */
  private readonly readers = new Map<string, TableTask[]>();

  constructor(
    private readonly site: Site,
    private readonly registry: Registry,
    private readonly join: JoinConfig,
  ) {
    for (const { table } of join.lookups) {
      this.feeds.set(table.connector, site.feed({ kind: 'connector', name: table.connector }));
    }
  }

  /** Reads the newest cuts, and returns a table that they do not describe yet. */
  async findUndescribed(): Promise<TableConfig | undefined> {
    for (const feed of this.feeds.values()) await feed.refresh(this.site.log);
    return this.join.lookups.find(({ table }) => !this.cutOf(table))?.table;
  }

  cutOf(table: TableConfig): TableCut | undefined {
    return this.latest(table)?.tables[table.topic];
  }

  async open({ lookup, row }: Step): Promise<TableTask[]> {
    const { site, join } = this;
    const { table } = lookup;
    const tasks: TableTask[] = [];
    this.followed.push({ table, tasks, basis: this.basisOf(table) });
    const projections = new BySchema(this.registry, (writer) => projection(writer, row));
    const partitions = this.cutOf(table)!.offsets.length;
    for (let partition = 0; partition < partitions; partition++) {
      const store = await TableStore.open({
        directory: this.directoryOf(lookup, partition),
        source: digest([this.latest(table)!.captureId, table.topic, row.text]),
        cacheBytes: Math.floor(join.cacheBytes / join.lookups.length / partitions),
        onDiscard: (reason) => site.logger(join.name, `restoring partition ${partition} of ${table.name}: ${reason}`),
      });
      const task = new TableTask(table.topic, partition, store, projections);
      tasks.push(task);
      const key = `${table.topic}/${partition}`;
      this.readers.set(key, [...(this.readers.get(key) ?? []), task]);
    }
    return tasks;
  }

  positions(): Position[] {
    const tables = [...this.readers.values()].map((tasks) => {
      const { topic, partition } = tasks[0]!;
      return { topic, partition, offset: Math.min(...tasks.map(({ store }) => store.offset)) };
    });
    return [...this.feeds.values(), ...tables];
  }

  /** Takes in what was fetched for `positions`. False when a table has changed, so that the plan must be made anew. */
  async accept(results: readonly Fetched[]): Promise<boolean> {
    for (const feed of this.feeds.values()) {
      for (const fetched of results) if (fetched.topic === feed.topic) feed.accept(fetched);
    }
    if (this.followed.some(({ table, basis }) => basis !== this.basisOf(table))) return false;
    const applying = results.flatMap((fetched) =>
      (this.readers.get(`${fetched.topic}/${fetched.partition}`) ?? []).map((task) => task.apply(fetched)),
    );
    // All must have ended before a failure closes the stores.
    for (const outcome of await Promise.allSettled(applying)) if (outcome.status === 'rejected') throw outcome.reason;
    const nowMs = Date.now();
    for (const { table, tasks } of this.followed) for (const task of tasks) task.advance(this.latest(table)!, nowMs);
    return true;
  }

  get watermarkMs(): number {
    return Math.max(0, Math.min(...this.followed.flatMap(({ tasks }) => tasks.map((task) => task.watermarkMs))));
  }

  /** How many changes the stores have yet to read. */
  get lag(): number {
    const lagOf = ({ table, tasks }: Followed): number =>
      lagBehind(
        tasks.map(({ store }) => store.offset),
        this.cutOf(table)?.offsets ?? [],
      );
    return this.followed.reduce((sum, followed) => sum + lagOf(followed), 0);
  }

  connectorOf(task: TableTask): string {
    return this.followed.find(({ tasks }) => tasks.includes(task))!.table.connector;
  }

  async close(): Promise<void> {
    await Promise.all(this.followed.flatMap(({ tasks }) => tasks.map(({ store }) => store.close())));
  }

  private latest({ connector }: TableConfig): ConnectorCut | undefined {
    return this.feeds.get(connector)!.latest?.cut;
  }

  private basisOf(table: TableConfig): string {
    const cut = this.cutOf(table);
    return JSON.stringify([cut?.schemaId, cut?.key]);
  }

  private directoryOf(lookup: LookupConfig, partition: number): string {
    return joinPath(this.site.stateDirectory(this.join), lookup.name, String(partition));
  }
}
