import { pause, SECOND_MS } from '../base/time.ts';
import type { Log, Reader } from '../log/log.ts';
import type { ProgressFeed } from './progress.ts';

/** After a longer silence it is cheaper to look back from the end than to read what came between. */
const READ_ON_MS = 5 * SECOND_MS;

/** A part's newest cut, for those who ask often. It costs nothing between looks, and callers share a look. */
export class LiveCut<Cut> {
  private readonly reader: Reader;
  private looking: Promise<Cut | undefined> | undefined;
  private lookedAtMs = 0;

  constructor(
    private readonly log: Log,
    private readonly feed: ProgressFeed<Cut>,
  ) {
    this.reader = log.reader();
  }

  /** Waits this long for news, if there is none. */
  look(waitMs: number): Promise<Cut | undefined> {
    this.looking ??= this.read(waitMs).finally(() => {
      this.looking = undefined;
    });
    return this.looking;
  }

  /** Waits out a transaction that is open. */
  async settled(): Promise<Cut | undefined> {
    return (await this.feed.refresh(this.log, { settled: true }))?.cut;
  }

  close(): void {
    this.reader.close();
  }

  private async read(waitMs: number): Promise<Cut | undefined> {
    const { feed } = this;
    if (!feed.latest || Date.now() - this.lookedAtMs > READ_ON_MS) await feed.refresh(this.log);
    else for (const fetched of await this.reader.fetch([feed], waitMs)) feed.accept(fetched);
    if (!feed.latest) await pause(waitMs);
    this.lookedAtMs = Date.now();
    return feed.latest?.cut;
  }
}
