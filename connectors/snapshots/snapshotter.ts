import { EvertError } from '../../base/errors.ts';
import { pause } from '../../base/time.ts';
import { tuning } from '../../base/tuning.ts';
import { type CapturedTable, isHalted } from '../capture-cut.ts';
import type { Catalog } from '../catalog/catalog.ts';
import { isTableFailure } from '../catalog/refusals.ts';
import { restartError } from '../catalog/restart-error.ts';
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

  constructor(
    private readonly dependencies: SnapshotDependencies,
    private readonly tables: readonly TableOutput[],
  ) {}

  /** Takes the snapshots that the cut asks for, one table at a time. */
  runSnapshots(signal: AbortSignal): Promise<void> {
    return this.readTables((cut) => cut.copy !== undefined && !isHalted(cut), signal);
  }

  /** Rereads keys of the tables that have no snapshot, so that a repair need not wait for another table's. */
  runRereads(signal: AbortSignal): Promise<void> {
    return this.readTables(({ copy: snapshot, wanted }) => !snapshot && wanted !== undefined, signal);
  }

  /** Polls the catalog, and refreshes the shape of each table that has been altered. */
  async watchCatalog(catalog: Pick<Catalog, 'fingerprints'>, signal: AbortSignal): Promise<void> {
    const { dependencies } = this;
    const { config, draft } = dependencies;
    const configs = this.tables.map(({ source }) => source.config);
    while (!signal.aborted) {
      const fingerprints = await catalog.fingerprints(configs);
      for (const [index, table] of this.tables.entries()) {
        const { shape, changesSchemaId } = draft.table(table.topic);
        const hasSchemas = !table.source.config.changes || changesSchemaId !== undefined;
        if (shape.fingerprint === fingerprints[index] && hasSchemas) continue;
        // A table that is being read has its fingerprint checked with each chunk.
        if (this.beingRead.has(table) || isHalted(draft.table(table.topic))) continue;
        await Database.use(config.url, { signal }, (database) =>
          refreshShape(dependencies, database, table, signal).catch((error: unknown) =>
            this.stopAlone(table, error, database, signal),
          ),
        );
      }
      await pause(tuning.catalogCheckEveryMs, signal);
    }
  }

  private async readTables(isDue: (cut: CapturedTable) => boolean, signal: AbortSignal): Promise<void> {
    const { config, draft } = this.dependencies;
    signal.addEventListener('abort', () => draft.readsDue.notifyAll());
    const findDue = (): TableOutput | undefined =>
      this.tables.find((table) => !this.beingRead.has(table) && isDue(draft.table(table.topic)));
    // A new connection costs more than a small table's snapshot, so one serves all the tables that are due.
    const readAllDue = async (database: Database): Promise<void> => {
      for (let table = findDue(); table && !signal.aborted; table = findDue())
        await this.readTable(table, database, signal);
    };
    while (!signal.aborted) {
      if (findDue()) await Database.use(config.url, { signal }, readAllDue);
      else await draft.readsDue.wait(tuning.catalogCheckEveryMs);
    }
  }

  private async readTable(table: TableOutput, database: Database, signal: AbortSignal): Promise<void> {
    this.beingRead.add(table);
    await new TableSnapshot(this.dependencies, table, database, signal)
      .run()
      .catch((error: unknown) => this.stopAlone(table, error, database, signal));
    this.beingRead.delete(table);
  }

  /** Stops the table if it cannot be captured as it is. Any other cause is the connector's, and is thrown on. */
  private async stopAlone(table: TableOutput, error: unknown, database: Database, signal: AbortSignal): Promise<void> {
    const { barriers, stops, setNote } = this.dependencies;
    const { config, sqlName } = table.source;
    if (!(error instanceof EvertError) || signal.aborted) throw error;
    const failure = await database
      .query(`look at ${sqlName}`, 'ROLLBACK')
      .then(() => stops.failureOf(config, database))
      .catch(() => undefined);
    // A migration that is undone at once leaves no cause to find.
    if (!failure) throw isTableFailure(error) ? restartError(error.message) : error;
    // The barrier lets the stream write what it can of the changes that came before.
    const { done } = await barriers.insert(database, signal, async () => {
      table.listen(undefined);
      stops.stop(config, failure);
    });
    await done;
    setNote(undefined);
  }
}
