// Answers one lookup as the join would, with the join's own code, from the table's topic.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join as joinPath } from 'node:path';
import { Span } from '../base/bytes.ts';
import { EvertError } from '../base/errors.ts';
import { matchName, suggest } from '../base/nearest.ts';
import { FOREVER_MS } from '../base/time.ts';
import type { LookupConfig, LookupPolicy, StageConfig } from '../config/config.ts';
import { lookupsOf } from '../config/graph.ts';
import type { KeyPart } from '../coordination/cuts.ts';
import type { WriterCut } from '../coordination/table-cut.ts';
import { tableAtCut } from '../coordination/table-cut.ts';
import { endOffsets } from '../log/offsets.ts';
import { murmur2, partitionFor } from '../log/partitioner.ts';
import { scan } from '../log/scan.ts';
import type { Deployment } from '../pipeline/deployment.ts';
import { shapesInLog } from '../pipeline/kinds.ts';
import { Lookup, type Outcome } from '../runtime/lookups/lookup.ts';
import { type RowLoader, rowLoader } from '../runtime/lookups/row-loader.ts';
import { TablePartition } from '../runtime/lookups/table-partition.ts';
import type { LookupPlan } from '../runtime/plan.ts';
import { keyOfParts } from '../schema/keys/key-parts.ts';
import { typedKeyPart } from '../schema/keys/typed-key.ts';
import { type JsonObject, jsonWriter } from '../schema/to-json.ts';
import type { RecordType } from '../schema/types.ts';
import { findTable, hasHistory, type TableSource } from '../store/table-source.ts';
import { TableStore } from '../store/table-store.ts';

export interface Question {
  readonly lookup?: string;
  /** One text for each column of the table's key. */
  readonly key: readonly string[];
  /** By default, the newest that the log knows. */
  readonly timeMs?: number;
}

export interface Explanation {
  readonly lookup: string;
  readonly table: string;
  readonly key: string;
  readonly time: string;
  readonly outcome: Exclude<Outcome, 'must-wait'> | 'waiting';
  readonly mark: string | null;
  readonly row: JsonObject | null;
  /** The time for which the version held. For a key with no row then, it is that of its first version. */
  readonly from: string | null;
  readonly until: string | null;
  /** The log has every change earlier than this. */
  readonly watermark: string | null;
}

const timeOrNull = (timeMs = 0): string | null =>
  timeMs > 0 && timeMs < FOREVER_MS ? new Date(timeMs).toISOString() : null;

function chooseLookup(stage: StageConfig, given: string | undefined): LookupConfig {
  const { name } = stage;
  const lookups = lookupsOf(stage);
  const names = lookups.map((lookup) => lookup.name);
  const chosen = given === undefined && names.length === 1 ? names[0] : matchName(given ?? '', names);
  const problem =
    given === undefined
      ? `join ${name} has ${names.length} lookups: choose one with --lookup`
      : `join ${name} has no lookup "${given}"`;
  if (chosen === undefined) throw new EvertError('BAD_USAGE', problem, suggest(given ?? '', names));
  return lookups[names.indexOf(chosen)]!;
}

function keyText(texts: readonly string[], row: RecordType, parts: readonly KeyPart[]): Span {
  if (texts.length !== parts.length) {
    throw new EvertError(
      'BAD_USAGE',
      `the table's key is (${parts.map(({ field }) => field).join(', ')})`,
      'Give --key once for each column.',
    );
  }
  return Span.of(keyOfParts(parts.map((part, index) => typedKeyPart(row, part, texts[index]!))));
}

/** A store of the one key, where the topic's keys allow that. */
async function loadKey(
  { context, log }: Deployment,
  step: LookupPlan,
  source: TableSource,
  key: Span,
  store: TableStore,
  signal: AbortSignal,
): Promise<TablePartition> {
  const { topic } = step.lookup.table;
  const cut = source.writer && (await context.feed<WriterCut>(source.writer).refresh(log))?.cut;
  const ends = await endOffsets(log, topic);
  const isKeyed = !source.foreign && !step.lookup.by;
  const partitions = !isKeyed ? [...ends.keys()] : [partitionFor(key, ends.length)];
  const loadAll = rowLoader(source, step);
  const loadOne: RowLoader = (records, into) =>
    loadAll(records, {
      expect: (hashes) => hashes.length,
      newest: (other) => into.newest(other),
      change: (other, ...rest) => other.equals(key) && into.change(other, ...rest),
    });
  const task = new TablePartition(step, partitions, store, isKeyed ? loadOne : loadAll, source.writer);
  const until = ends.map((end, partition) => (partitions.includes(partition) ? end : 0));
  for await (const fetched of scan(log, topic, { from: ends.map(() => 0), until, signal })) await task.apply([fetched]);
  signal.throwIfAborted();
  if (cut) task.advance(tableAtCut(cut, topic), Date.now());
  else task.advanceWithoutCuts(ends);
  return task;
}

/** The stage's own policy, except that a time beyond the history is explained and does not fail. */
function policyOf(stage: StageConfig): LookupPolicy {
  if (stage.kind !== 'stream-join') return { beyondHistory: 'nearest', maxWaitMs: FOREVER_MS };
  return { beyondHistory: stage.beyondHistory === 'fail' ? 'null' : stage.beyondHistory, maxWaitMs: stage.maxWaitMs };
}

export async function explainLookup(
  deployment: Deployment,
  join: StageConfig,
  question: Question,
  signal: AbortSignal,
): Promise<Explanation> {
  const hasVersions = join.output === 'events' || (join.kind === 'steps' && join.lookups.length > 0);
  if (!hasVersions)
    throw new EvertError(
      'BAD_USAGE',
      `${join.name} writes a table, so it has no versions to choose from`,
      '`evert tail` shows its rows.',
    );
  const config = chooseLookup(join, question.lookup);
  const step = (await shapesInLog(deployment).plan(join))?.lookups.find(({ lookup }) => lookup === config);
  const source = await findTable(deployment.context, deployment.registry, config.table);
  if (!step || !source)
    throw new EvertError(
      'JOIN_REFUSED',
      `the tables of ${join.name} are not in the log yet`,
      'Run their connectors first.',
    );
  const key = keyText(question.key, source.schema.type, step.matched);
  const directory = mkdtempSync(joinPath(tmpdir(), 'evert-'));
  const options = {
    directory,
    source: '',
    ends: [],
    tombstoneMs: FOREVER_MS,
    cacheBytes: 2 ** 24,
    keepsHistory: hasHistory(source),
  };
  const store = await TableStore.open({ ...options, onDiscard: () => undefined });
  try {
    const task = await loadKey(deployment, step, source, key, store, signal);
    const lookup = new Lookup(join.name, config, policyOf(join));
    const { timeMs = Math.max(0, Math.min(Date.now(), task.watermarkMs - 1)) } = question;
    const outcome = lookup.decide(task, key, murmur2(key), timeMs, Date.now());
    const { version, mark = null } = lookup;
    const body = outcome === 'found' ? Span.of(version!.row.view().subarray(1)) : undefined;
    return {
      lookup: config.name,
      table: config.table.name,
      key: key.text(),
      time: new Date(timeMs).toISOString(),
      outcome: outcome === 'must-wait' ? 'waiting' : outcome,
      mark,
      row: body ? (jsonWriter(step.row.type)(step.row.decode(body)) as JsonObject) : null,
      from: timeOrNull(version?.fromMs),
      until: timeOrNull(version?.untilMs),
      watermark: timeOrNull(task.watermarkMs),
    };
  } finally {
    await store.close();
    rmSync(directory, { recursive: true });
  }
}
