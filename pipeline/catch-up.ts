// Waits on parts by their cuts alone, so it is the same whichever process runs them.

import type { ArchiveCut } from '../archive/archive-cut.ts';
import { askToFlush } from '../archive/run-archive.ts';
import { EvertError } from '../base/errors.ts';
import { FOREVER_MS } from '../base/time.ts';
import { tuning } from '../base/tuning.ts';
import type { ArchiveConfig } from '../config/archives.ts';
import type { ConnectorConfig, IndexConfig, JoinConfig, PartConfig } from '../config/config.ts';
import { coversPresent } from '../connectors/inspect.ts';
import type { IndexCut } from '../coordination/cuts.ts';
import { type PartName, progressTopic } from '../coordination/progress.ts';
import { type Generation, Generations } from '../indexers/generations/generations.ts';
import { lagBehind } from '../log/offsets.ts';
import { findTable, writerOf } from '../store/table-source.ts';
import type { Deployment } from './deployment.ts';
import { hasCaughtUp } from './join-wait.ts';
import { tablesOf } from './parts.ts';

export class CatchUp {
  /** Where each part's progress ended as `all` began. A part that is done before its turn need not write again. */
  private readonly starts = new Map<PartName, number>();

  /** `running` are the parts that this process runs. It learns of their failures at first hand. */
  constructor(
    private readonly deployment: Deployment,
    private readonly running: readonly PartConfig[],
    private readonly signal: AbortSignal,
  ) {}

  /** Waits until what is in the inputs now has gone through every part. They come upstream first. */
  async all(): Promise<void> {
    const { log, names } = this.deployment.context;
    for (const part of this.running)
      if (part.kind !== 'connector')
        this.starts.set(part, (await log.ranges(progressTopic(names, part)))?.[0]?.end ?? 0);
    for (const part of this.running) {
      if (part.kind === 'connector') await this.connector(part);
      else {
        await this.assertTablesCome(part);
        await (part.kind === 'join' ? this.join(part) : part.kind === 'index' ? this.index(part) : this.archive(part));
      }
    }
  }

  /** Waits for the generations that `choose` picks, or for all of them. */
  async index(index: IndexConfig, choose?: (generation: Generation) => boolean): Promise<void> {
    const generations = new Generations(this.deployment.context, index.name);
    const targets = new Map<string, number[]>();
    await this.until<IndexCut>(index, async (cut) => {
      const chosen = (await generations.read()).generations.filter((generation) => choose?.(generation) ?? true);
      for (const { id, definition } of chosen) {
        if (targets.has(id)) continue;
        targets.set(
          id,
          ((await this.deployment.log.ranges(definition.topic)) ?? []).map(({ end }) => end),
        );
      }
      if (cut.revision < generations.revision) return false;
      return chosen.every(({ id, number, isBuilt }) => {
        const { ready, offsets, hasStopped, problem } = cut.generations[id] ?? {};
        if (hasStopped)
          throw new EvertError('INDEX_REFUSED', `generation ${number} of ${index.name} has stopped`, problem!);
        return isBuilt && ready && lagBehind(offsets, targets.get(id)!) === 0;
      });
    });
  }

  /** Only a cut written from now on counts: an older one may tell of a disk that is gone. */
  async until<Cut>(part: PartName, isEnough: (cut: Cut) => boolean | Promise<boolean>, patienceMs = 0): Promise<Cut> {
    const { context } = this.deployment;
    let lastAliveMs = Date.now();
    for await (const latest of context.feed<Cut>(part).watch(context.log, this.signal, this.starts.get(part))) {
      if (latest?.cut && (await isEnough(latest.cut))) return latest.cut;
      const upstream = latest?.waitsFor;
      if (upstream === undefined || (await this.isAlive(upstream))) lastAliveMs = Date.now();
      if (Date.now() - lastAliveMs < tuning.upstreamGraceMs + patienceMs) continue;
      const fix = `Start it with \`evert run ${upstream!.name}\`. \`evert status\` says how it ended.`;
      throw new EvertError('UPSTREAM_DEAD', `${part.name} waits for ${upstream!.name}, which is not running`, fix);
    }
    throw this.signal.reason;
  }

  /** Also waits for the snapshots of these tables. */
  async connector(connector: ConnectorConfig, copied = connector.tables): Promise<void> {
    await this.until(connector, await coversPresent(this.deployment.context, connector, copied));
  }

  async join(join: JoinConfig): Promise<void> {
    await this.until(
      join,
      hasCaughtUp(this.deployment.context, join),
      join.maxWaitMs < FOREVER_MS ? join.maxWaitMs : 0,
    );
  }

  /** Its owner holds events back until their files are due, so it is asked to write them now. */
  private async archive(archive: ArchiveConfig): Promise<void> {
    const { context, log } = this.deployment;
    let ends: number[] | undefined;
    const ask = async (): Promise<void> => {
      ends = (await log.ranges(archive.from.topic))?.map(({ end }) => end);
      if (ends) await askToFlush(context, archive);
    };
    await ask();
    await this.until<ArchiveCut>(archive, async ({ offsets, staged }) => {
      if (!ends) await ask();
      return ends !== undefined && staged === undefined && lagBehind(offsets, ends) === 0;
    });
  }

  private async assertTablesCome(part: Exclude<PartConfig, ConnectorConfig>): Promise<void> {
    const { context, registry } = this.deployment;
    for (const table of tablesOf(part.kind === 'join' ? part : part.from)) {
      if ((await writerOf(context, table)) || (await findTable(context, registry, table))) continue;
      const fix = 'Start the deployment that does. For a topic that another program writes, set external: true.';
      throw new EvertError('UPSTREAM_DEAD', `${part.name} waits for ${table.topic}, which no connector captures`, fix);
    }
  }

  private async isAlive(part: PartName): Promise<boolean> {
    const { context } = this.deployment;
    if (this.running.some((own) => progressTopic(context.names, own) === progressTopic(context.names, part)))
      return true;
    return ['running', 'retrying'].includes(context.stateOf(part, await context.feed(part).refresh(context.log)));
  }
}
