// The shards of a time series. Each is an index in the engine, beside the generation's own index,
// which holds the checkpoint.
import type { GenerationSpec } from '../backend.ts';
import type { EngineClient } from './client.ts';
import { NOT_DELETED, namesOf, shardNamesOf, templateOf } from './mapping.ts';

export class Shards {
  constructor(
    private readonly client: EngineClient,
    private readonly generation: GenerationSpec,
    private readonly signal?: AbortSignal,
  ) {}

  async list(): Promise<number[]> {
    const { generation, signal } = this;
    if (!generation.timeSeries) return [];
    const path = `/${shardNamesOf(generation, '*').index}/_alias`;
    const { body } = await this.client.call('list shards', { method: 'GET', path, signal, isAdministrative: true });
    return Object.keys(body).map((name) => Number(name.split('-').at(-1)));
  }

  async create(shard: number): Promise<void> {
    const { index, writes, reads } = shardNamesOf(this.generation, shard);
    const aliases = { [writes]: {}, [reads]: { filter: NOT_DELETED } };
    await this.client.createIndex(index, { ...templateOf(this.generation), aliases }, this.signal);
  }

  /** Without a shard, it deletes the generation's own index. */
  async drop(shard?: number): Promise<void> {
    const { index } = shard === undefined ? namesOf(this.generation) : shardNamesOf(this.generation, shard);
    await this.client.call(`delete index ${index}`, {
      method: 'DELETE',
      path: `/${index}`,
      expected: [404],
      signal: this.signal,
      isAdministrative: true,
    });
  }
}
