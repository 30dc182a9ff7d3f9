import { pause } from '../../base/time.ts';
import type { Searcher } from '../searcher.ts';

const POLL_EVERY_MS = 100;

/** Polls an index, and calls its listeners when its answers may have changed: by a write, an expiry or a cutover. */
export class IndexWatcher {
  private readonly listeners = new Set<() => void>();
  private isPolling = false;

  constructor(private readonly searcher: Searcher) {}

  /** Returns the function that ends the listening. */
  listen(onChange: () => void): () => void {
    this.listeners.add(onChange);
    if (!this.isPolling) void this.poll();
    return () => this.listeners.delete(onChange);
  }

  private async poll(): Promise<void> {
    this.isPolling = true;
    let last: string | undefined;
    while (this.listeners.size > 0) {
      // A failure counts as a change, so that the queries are run, and report it.
      const version = await this.searcher.version().catch(() => undefined);
      if (version === undefined || version !== last) for (const onChange of this.listeners) onChange();
      last = version;
      await pause(POLL_EVERY_MS);
    }
    this.isPolling = false;
  }
}
