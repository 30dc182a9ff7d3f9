import { pause } from '../../base/time.ts';
import type { Searcher } from '../searcher.ts';

const LOOK_EVERY_MS = 100;

/** Tells when what an index answers may have changed: by a write, an expiry or a cutover. */
export class IndexWatcher {
  private readonly listeners = new Set<() => void>();
  private isLooking = false;

  constructor(private readonly searcher: Searcher) {}

  /** Returns the function that ends the listening. */
  listen(onChange: () => void): () => void {
    this.listeners.add(onChange);
    if (!this.isLooking) void this.look();
    return () => this.listeners.delete(onChange);
  }

  private async look(): Promise<void> {
    this.isLooking = true;
    for (let last: string | undefined; this.listeners.size > 0; await pause(LOOK_EVERY_MS)) {
      // A failure counts as a change, so that the queries are run, and report it.
      const version = await this.searcher.version().catch(() => undefined);
      if (version === undefined || version !== last) for (const onChange of this.listeners) onChange();
      last = version;
    }
    this.isLooking = false;
  }
}
