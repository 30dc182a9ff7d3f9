import type { Config, IndexConfig } from '../config/config.ts';
import type { SearchOptions, SearchResult } from '../indexers/query.ts';
import { Searcher } from '../indexers/searcher.ts';
import { Deployment, type DeploymentOptions } from './deployment.ts';
import { IndexControl } from './index-control.ts';
import { Producer } from './produce.ts';
import { type PartStatus, status } from './status.ts';

/** A deployment, with what the commands, the server and the library keep open between calls. */
export class Pipeline {
  readonly producer: Producer;
  private readonly searchers = new Map<IndexConfig, Searcher>();

  private constructor(readonly deployment: Deployment) {
    this.producer = new Producer(deployment);
  }

  static async open(config: Config, options: DeploymentOptions): Promise<Pipeline> {
    return new Pipeline(await Deployment.open(config, options));
  }

  status(): Promise<{ parts: PartStatus[] }> {
    return status(this.deployment);
  }

  /** The name may be left out when there is one index. */
  index(name: string | undefined, signal?: AbortSignal): IndexControl {
    return new IndexControl(this.deployment, this.deployment.config.indexes.namedOrOnly(name), signal);
  }

  searcher(name: string): Searcher {
    const index = this.deployment.config.indexes.get(name);
    if (!this.searchers.has(index)) this.searchers.set(index, new Searcher(this.deployment.site, index.name));
    return this.searchers.get(index)!;
  }

  /** Unlike the searcher alone, it first brings an index that no process runs up to date. */
  async search(name: string, text: string, options: SearchOptions, signal?: AbortSignal): Promise<SearchResult> {
    await this.index(name, signal).prepareSearch();
    return this.searcher(name).search(text, options, signal);
  }

  close(): void {
    for (const searcher of this.searchers.values()) searcher.close();
    this.producer.close();
    this.deployment.close();
  }
}
