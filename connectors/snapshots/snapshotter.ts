import { pause } from '../../base/time.ts';
import { tuning } from '../../base/tuning.ts';
import type { CapturedTable } from '../capture-cut.ts';
import type { Catalog } from '../catalog/catalog.ts';
import { Database } from '../protocol/database.ts';
import type { TableOutput } from '../writing/table-output.ts';
import type { SnapshotDependencies } from './dependencies.ts';
import { refreshShape } from './refresh-shape.ts';
import { TableSnapshot } from './table-snapshot.ts';

/**
 * Puts into the topics the rows that the stream does not bring. Each public method is a background task that runs until
 * its signal aborts, and needs the stream to run beside it.
 */
export class Snapshotter {
  private readonly beingRead = new Set<TableOutput>();

  /** `tables` are in the order of the config's. */
  constructor(
    private readonly dependencies: SnapshotDependencies,
    private readonly tables: readonly TableOutput[],
  ) {}

  /** Takes the snapshots that the cut asks for, one table at a time. */
  runSnapshots(signal: AbortSignal): Promise<void> {
    return this.readTables(({ copy: snapshot }) => snapshot !== undefined, signal);
  }

  /** Rereads keys of the tables that have no snapshot, so that a repair need not wait for another table's. */
  runRereads(signal: AbortSignal): Promise<void> {
    return this.readTables(({ copy: snapshot, wanted }) => !snapshot && wanted !== undefined, signal);
  }

  /** Polls the catalog, and refreshes the shape of each table that has been altered. */
  async watchCatalog(catalog: Pick<Catalog, 'fingerprints'>, signal: AbortSignal): Promise<void> {
    const { dependencies } = this;
    const { config, draft } = dependencies;
    while (!signal.aborted) {
      const fingerprints = await catalog.fingerprints(config.tables);
      for (const [index, table] of this.tables.entries()) {
        const { shape, changesSchemaId } = draft.table(table.topic);
        const hasSchemas = !table.source.config.changes || changesSchemaId !== undefined;
        if (shape.fingerprint === fingerprints[index] && hasSchemas) continue;
        // A table that is being read has its fingerprint checked with each chunk.
        if (this.beingRead.has(table)) continue;
        await Database.use(config.url, { signal }, (database) => refreshShape(dependencies, database, table, signal));
      }
      await pause(tuning.catalogCheckEveryMs, signal);
    }
  }

  private async readTables(isDue: (cut: CapturedTable) => boolean, signal: AbortSignal): Promise<void> {
    const { draft } = this.dependencies;
    signal.addEventListener('abort', () => draft.readsDue.notifyAll());
    while (!signal.aborted) {
      const table = this.tables.find((other) => !this.beingRead.has(other) && isDue(draft.table(other.topic)));
      if (table) await this.readTable(table, signal);
      else await draft.readsDue.wait(tuning.catalogCheckEveryMs);
    }
  }

  private async readTable(table: TableOutput, signal: AbortSignal): Promise<void> {
    const { dependencies } = this;
    this.beingRead.add(table);
    await Database.use(dependencies.config.url, { signal }, (database) =>
      new TableSnapshot(dependencies, table, database, signal).run(),
    );
    this.beingRead.delete(table);
  }
}
