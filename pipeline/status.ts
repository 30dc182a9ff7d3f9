import { explain } from '../base/errors.ts';
import { isoTime } from '../base/time.ts';
import type { ConnectorConfig, IndexConfig, JoinConfig } from '../config/config.ts';
import type { FieldType } from '../config/file-format.ts';
import type { CaptureCut } from '../connectors/postgres/capture-cut.ts';
import { type SlotReport, slotReport } from '../connectors/postgres/inspect.ts';
import { Generations } from '../indexers/generations.ts';
import type { IndexCut, JoinCounts, JoinCut } from '../log/cuts.ts';
import { lagBehind } from '../log/offsets.ts';
import type { PartKind, PartName, Progress } from '../log/progress.ts';
import type { PartState } from '../log/site.ts';
import type { Deployment } from './deployment.ts';

export interface GenerationStatus {
  readonly generation: number;
  readonly state: 'live' | 'building' | 'standby';
  readonly documents: number;
  /** Records that could not be made into a document. */
  readonly rejected: number;
  /** Offsets of its topic that it has not reached. */
  readonly lag: number;
  readonly createdAt: string;
  readonly fields: Readonly<Record<string, FieldType>>;
}

export interface PartStatus {
  readonly kind: PartKind;
  readonly name: string;
  readonly state: PartState;
  /** What it is busy with or waiting for, or why it failed. */
  readonly note?: string;
  /** Offsets of its inputs that it has not reached. */
  readonly lag?: number;
  /** It has every change earlier than this. */
  readonly watermark?: string;
  readonly slot?: SlotReport;
  /** Those that are under way. */
  readonly snapshots?: readonly { readonly topic: string; readonly rows: number }[];
  readonly counts?: JoinCounts;
  readonly generations?: readonly GenerationStatus[];
}

export async function status(deployment: Deployment): Promise<{ parts: PartStatus[] }> {
  const { connectors, sources, indexes } = deployment.config;
  const parts: PartStatus[] = [];
  // A connector's progress is in the log, even for those who lack its URL.
  for (const name of connectors.names()) {
    parts.push(
      await connectorStatus(
        deployment,
        name,
        connectors.usable().find((usable) => usable.name === name),
      ),
    );
  }
  for (const source of sources.usable()) if (source.kind === 'join') parts.push(await joinStatus(deployment, source));
  for (const index of indexes.usable()) parts.push(await indexStatus(deployment, index));
  return { parts };
}

async function readPart<Cut>(
  deployment: Deployment,
  part: PartName & { kind: PartKind },
): Promise<{ basics: PartStatus; cut: Cut | undefined }> {
  const { site } = deployment;
  const latest = await site.feed<Cut>(part).refresh(site.log);
  const state = site.stateOf(part, latest);
  const note =
    state === 'dead' ? `last heard from at ${isoTime(latest!.writtenAtMs)}` : await noteOf(deployment, latest);
  return { basics: { kind: part.kind, name: part.name, state, note }, cut: latest?.cut };
}

async function noteOf({ site }: Deployment, latest: Progress<unknown> | undefined): Promise<string | undefined> {
  if (latest?.note || !latest?.waitsFor) return latest?.note;
  const upstream = latest.waitsFor;
  const progress = await site.feed(upstream).refresh(site.log);
  const state = site.stateOf(upstream, progress);
  return `waiting for ${upstream.kind} ${upstream.name}, which is ${(state === 'running' && progress?.note) || state}`;
}

function watermarkText(timeMs: number | undefined): string | undefined {
  return timeMs ? isoTime(timeMs) : undefined;
}

async function lagOf({ log }: Deployment, topic: string, offsets: readonly number[] | undefined): Promise<number> {
  const ranges = (await log.ranges(topic)) ?? [];
  const reached = ranges.map(({ start }, partition) => Math.max(start, offsets?.[partition] ?? 0));
  return lagBehind(
    reached,
    ranges.map(({ end }) => end),
  );
}

async function connectorStatus(
  deployment: Deployment,
  name: string,
  config: ConnectorConfig | undefined,
): Promise<PartStatus> {
  const { basics, cut } = await readPart<CaptureCut>(deployment, { kind: 'connector', name });
  const snapshots = Object.entries(cut?.tables ?? {}).flatMap(([topic, { copy }]) =>
    copy ? { topic, rows: copy.rows } : [],
  );
  const known = { ...basics, watermark: watermarkText(cut?.timeMs), snapshots };
  try {
    return { ...known, slot: config && (await slotReport(deployment.site, config)) };
  } catch (error) {
    return { ...known, note: known.note ?? explain(error) };
  }
}

async function joinStatus(deployment: Deployment, join: JoinConfig): Promise<PartStatus> {
  const { basics, cut } = await readPart<JoinCut>(deployment, join);
  let lag = 0;
  for (const [topic, offsets] of Object.entries(cut?.inputs ?? { [join.stream.topic]: [] })) {
    lag += await lagOf(deployment, topic, offsets);
  }
  return { ...basics, lag, watermark: watermarkText(cut?.watermarkMs), counts: cut?.counts };
}

export async function indexStatus(deployment: Deployment, index: IndexConfig): Promise<PartStatus> {
  const { basics, cut } = await readPart<IndexCut>(deployment, index);
  const state = await new Generations(deployment.site, index.name).read();
  const generations: GenerationStatus[] = [];
  for (const generation of state.generations) {
    const { id, number, definition, createdAtMs, isBuilt } = generation;
    const { documents = 0, rejected = 0, offsets } = cut?.generations[id] ?? {};
    generations.push({
      generation: number,
      state: generation === state.live ? 'live' : isBuilt ? 'standby' : 'building',
      documents,
      rejected,
      lag: await lagOf(deployment, definition.topic, offsets),
      createdAt: isoTime(createdAtMs),
      fields: Object.fromEntries(definition.fields.map(({ path, type }) => [path, type])),
    });
  }
  return { ...basics, lag: generations.find((generation) => generation.state === 'live')?.lag, generations };
}
