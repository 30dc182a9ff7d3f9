// The built-in back end, with one file for each generation. SQLite's calls block, so other threads make them.
import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Thread } from '../../../base/thread.ts';
import type {
  BackendAnswer,
  BackendSearch,
  Checkpoint,
  GenerationSpec,
  GenerationWriter,
  StoredDocument,
} from '../backend.ts';
import { readPage } from '../result-size.ts';
import type { Group, Grouping, Selection, SqlBackend } from '../selection.ts';
import { cellsByShard } from './cells.ts';
import { ReaderPool } from './reader-pool.ts';
import type { Layout } from './tables.ts';
import type { WriterApi } from './writer-thread.ts';

/** Every call copies its arguments to the thread, so it is given only this much of the generation. */
const layoutOf = ({ fields, timeSeries }: GenerationSpec): Layout => ({ fields, timeSeries });

export class SqliteBackend implements SqlBackend {
  readonly isLocal = true;
  private readonly readers = new ReaderPool();

  constructor(private readonly folderOf: (index: string) => string) {}

  async open(generation: GenerationSpec): Promise<GenerationWriter> {
    mkdirSync(this.folderOf(generation.index), { recursive: true });
    const thread = new Thread<WriterApi>('dist/indexers/backends/sqlite/writer-thread.js');
    let writing = Promise.resolve();
    // A write returns when the previous one has ended, so that the thread always has its next batch waiting.
    const write: GenerationWriter['write'] = async (documents) => {
      const before = writing;
      writing = Promise.all([before, thread.call('write', cellsByShard(generation, documents))]).then(() => undefined);
      writing.catch(() => undefined); // The next write or commit reports it.
      await before;
      return [];
    };
    try {
      return {
        checkpoint: await thread.call('open', this.pathOf(generation), layoutOf(generation)),
        write,
        commit: (checkpoint) => writing.then(() => thread.call('commit', checkpoint)),
        count: () => thread.call('count'),
        close: () => thread.close(),
      };
    } catch (error) {
      await thread.close();
      throw error;
    }
  }

  checkpoint(generation: GenerationSpec): Promise<Checkpoint | undefined> {
    return this.readers.use((reader) => reader.call('checkpoint', this.pathOf(generation)));
  }

  async page(generation: GenerationSpec, afterId: string | undefined): Promise<readonly StoredDocument[]> {
    const path = this.pathOf(generation);
    const read = (limit: number) =>
      this.readers.use((reader) => reader.call('page', path, layoutOf(generation), { afterId, limit }));
    return (await readPage(read)) ?? [];
  }

  search(generation: GenerationSpec, query: BackendSearch, signal: AbortSignal): Promise<BackendAnswer | undefined> {
    return this.readers.query(signal, (reader, limits) =>
      reader.call('search', this.pathOf(generation), layoutOf(generation), query, limits),
    );
  }

  selectRows(
    generation: GenerationSpec,
    selection: Selection,
    signal: AbortSignal,
  ): Promise<StoredDocument[] | undefined> {
    return this.readers.query(signal, (reader, limits) =>
      reader.call('selectRows', this.pathOf(generation), layoutOf(generation), selection, limits),
    );
  }

  selectGroups(generation: GenerationSpec, grouping: Grouping, signal: AbortSignal): Promise<Group[] | undefined> {
    return this.readers.query(signal, (reader, limits) =>
      reader.call('selectGroups', this.pathOf(generation), layoutOf(generation), grouping, limits),
    );
  }

  async drop({ index, id }: GenerationSpec): Promise<void> {
    this.sweep(index, (other) => other === id);
  }

  /** Deletes the files of the unwanted generations, with their drafts and journals. */
  sweep(index: string, isUnwanted: (generationId: string) => boolean): void {
    const folder = this.folderOf(index);
    for (const name of existsSync(folder) ? readdirSync(folder) : []) {
      const [, id] = /^(.+)\.sqlite/.exec(name) ?? [];
      if (id !== undefined && isUnwanted(id)) rmSync(join(folder, name), { force: true });
    }
  }

  close(): void {
    this.readers.close();
  }

  private pathOf({ index, id }: GenerationSpec): string {
    return join(this.folderOf(index), `${id}.sqlite`);
  }
}
