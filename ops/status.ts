import type { ArchiveCounts, ArchiveCut } from '../archive/archive-cut.ts';
import { explain } from '../base/errors.ts';
import { isoTime } from '../base/time.ts';
import { type ConnectorConfig, type IndexConfig, type JoinConfig, kindOf } from '../config/config.ts';
import type { CaptureCut } from '../connectors/capture-cut.ts';
import { type SlotReport, slotReport } from '../connectors/inspect.ts';
import type { PartState } from '../coordination/context.ts';
import type { IndexCut, StageCounts, StageCut } from '../coordination/cuts.ts';
import type { PartKind, PartName, Progress } from '../coordination/progress.ts';
import { lagOf } from '../log/offsets.ts';
import type { Deployment } from '../pipeline/deployment.ts';
import { type GenerationStatus, type IndexListing, listIndex } from '../pipeline/index-listing.ts';

export interface PartStatus {
  readonly kind: PartKind | 'aggregate' | 'steps';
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
  readonly counts?: StageCounts;
  readonly archived?: ArchiveCounts;
  readonly generations?: readonly GenerationStatus[];
}

export async function status(deployment: Deployment): Promise<{ parts: PartStatus[] }> {
  const { connectors, sources, archives, indexes } = deployment.config;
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
  for (const name of archives.names()) parts.push(await archiveStatus(deployment, name));
  for (const index of indexes.usable()) {
    const { history: _, ...part } = await indexStatus(deployment, index);
    parts.push(part);
  }
  return { parts };
}

async function readPart<Cut>(
  deployment: Deployment,
  part: PartName & { kind: PartKind },
): Promise<{ basics: PartStatus; cut: Cut | undefined }> {
  const { context } = deployment;
  const latest = await context.feed<Cut>(part).refresh(context.log);
  const state = context.stateOf(part, latest);
  const note =
    state === 'dead' ? `last heard from at ${isoTime(latest!.writtenAtMs)}` : await noteOf(deployment, latest);
  return { basics: { kind: kindOf(part), name: part.name, state, note }, cut: latest?.cut };
}

async function noteOf(
  { context, config }: Deployment,
  latest: Progress<unknown> | undefined,
): Promise<string | undefined> {
  if (latest?.note || !latest?.waitsFor) return latest?.note;
  const upstream = latest.waitsFor;
  const progress = await context.feed(upstream).refresh(context.log);
  const state = context.stateOf(upstream, progress);
  const own = config.sources.usable().find(({ kind, name }) => kind === upstream.kind && name === upstream.name);
  return `waiting for ${kindOf(own ?? upstream)} ${upstream.name}, which is ${(state === 'running' && progress?.note) || state}`;
}

function watermarkText(timeMs: number | undefined): string | undefined {
  return timeMs ? isoTime(timeMs) : undefined;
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
    return { ...known, slot: config && (await slotReport(deployment.context, config)) };
  } catch (error) {
    return { ...known, note: known.note ?? explain(error) };
  }
}

async function joinStatus(deployment: Deployment, join: JoinConfig): Promise<PartStatus> {
  const { basics, cut } = await readPart<StageCut>(deployment, join);
  let lag = 0;
  for (const [topic, offsets] of Object.entries(cut?.inputs ?? { [join.input.topic]: [] })) {
    lag += await lagOf(deployment.log, topic, offsets);
  }
  return { ...basics, lag, watermark: watermarkText(cut?.watermarkMs), counts: cut?.counts };
}

/** From the log alone, so it needs no keys. */
async function archiveStatus(deployment: Deployment, name: string): Promise<PartStatus> {
  const { basics, cut } = await readPart<ArchiveCut>(deployment, { kind: 'archive', name });
  const topic = cut?.topic ?? deployment.config.archives.usable().find((usable) => usable.name === name)?.from.topic;
  const lag = topic === undefined ? undefined : await lagOf(deployment.log, topic, cut?.offsets);
  return { ...basics, lag, archived: cut?.counts };
}

async function indexStatus(deployment: Deployment, index: IndexConfig): Promise<PartStatus & IndexListing> {
  const { basics, cut } = await readPart<IndexCut>(deployment, index);
  const listing = await listIndex(deployment, index.name, cut);
  return { ...basics, lag: listing.generations.find(({ state }) => state === 'live')?.lag, ...listing };
}
