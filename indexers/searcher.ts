import { EvertError } from '../base/errors.ts';
import { MINUTE_MS, pause } from '../base/time.ts';
import type { Site } from '../log/site.ts';
import { checkQuery, type SearchOptions, type SearchResult } from './query.ts';
import { IndexFolder } from './sqlite/files.ts';
import { SqliteReader } from './sqlite/reader.ts';

const READY_WAIT_MS = MINUTE_MS;
const READY_POLL_MS = 100;

/** Answers from whichever generation is live on this machine, in any process. It never answers from a partial one. */
export class Searcher {
  private readonly folder: IndexFolder;
  private open: { readonly id: string; readonly reader: SqliteReader } | undefined;

  constructor(
    site: Site,
    private readonly index: string,
  ) {
    this.folder = new IndexFolder(site.stateDirectory({ kind: 'index', name: index }));
  }

  get isReady(): boolean {
    return this.liveReader() !== undefined;
  }

  async search(text: string, options: SearchOptions, signal?: AbortSignal): Promise<SearchResult> {
    for (const deadlineMs = Date.now() + READY_WAIT_MS; Date.now() < deadlineMs && !signal?.aborted; ) {
      const reader = this.liveReader();
      if (reader) return reader.search(checkQuery(this.index, reader.definition, text, options));
      await pause(READY_POLL_MS, signal);
    }
    const fix = 'Try again when `evert status` shows it without lag.';
    throw new EvertError('INDEX_UNAVAILABLE', `index ${this.index} has not been built on this machine yet`, fix);
  }

  close(): void {
    this.open?.reader.close();
    this.open = undefined;
  }

  private liveReader(): SqliteReader | undefined {
    const id = this.folder.live();
    if (id === this.open?.id) return this.open?.reader;
    this.close();
    const reader = id === undefined ? undefined : SqliteReader.open(this.folder.pathOf(id));
    if (id !== undefined && reader) this.open = { id, reader };
    return reader;
  }
}
