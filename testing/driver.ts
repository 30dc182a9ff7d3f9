// Runs a config's joins on given rows and events: the real engine, on a throw-away embedded log.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join as joinPath } from 'node:path';
import { EvertError } from '../base/errors.ts';
import { matchName } from '../base/nearest.ts';
import { FOREVER_MS } from '../base/time.ts';
import type {
  AnyTable,
  Config,
  EventStageConfig,
  SharedTable,
  StageConfig,
  StreamConfig,
  TableConfig,
} from '../config/config.ts';
import { sourceOfKind } from '../config/find-source.ts';
import { holdsEvents, lookupsOf, sourcesRead, stageWriting } from '../config/graph.ts';
import { loadConfig } from '../config/load.ts';
import type { ConnectorCut, TableCut } from '../coordination/cuts.ts';
import { progressBatch } from '../coordination/lease.ts';
import { PROGRESS_SETTINGS } from '../coordination/progress.ts';
import { TableLedger } from '../coordination/table-ledger.ts';
import { keptTopic } from '../log/log.ts';
import { listDeadLetters } from '../ops/dead-letters.ts';
import { runParts } from '../ops/run.ts';
import { tail } from '../ops/tail.ts';
import { Deployment } from '../pipeline/deployment.ts';
import { EventEncoder } from '../runtime/event-encoder.ts';
import { parseTimeMs } from '../schema/instants.ts';
import { subjectOf } from '../schema/registry.ts';
import type { JsonObject } from '../schema/to-json.ts';
import { type GivenChange, type TableDescription, writeGivenTable } from './given-table.ts';
import { ORDER_HEADER, orderHeaders } from './order.ts';

export interface DriverOptions {
  /** What the rows themselves do not tell of a table. */
  readonly tables?: Readonly<Record<string, TableDescription>>;
  readonly env?: Readonly<Record<string, string | undefined>>;
}

export interface At {
  /** Milliseconds since 1970, or ISO 8601. 0 by default. An event's own time field comes first. */
  readonly at?: number | string;
}

export interface OutputRecord {
  readonly key: string | null;
  readonly value: JsonObject;
  readonly time: string;
  readonly headers: Readonly<Record<string, string>>;
}

export interface Driver {
  upsert(table: string, row: Readonly<Record<string, unknown>>, options?: At): void;
  /** `key` is an object with the key's columns. */
  delete(table: string, key: Readonly<Record<string, unknown>>, options?: At): void;
  send(stream: string, event: unknown, options?: At): void;
  /** The join's output for all that has been given, in the order of the events, or of a table's keys. A dead letter is thrown. */
  drain(join: string): Promise<OutputRecord[]>;
}

interface Given {
  readonly changes: (GivenChange & { readonly table: AnyTable })[];
  readonly events: { readonly stream: StreamConfig; readonly event: unknown; readonly timeMs: number }[];
}

/** The connector that is said to write the tables of other deployments and programs. */
const SHARED_TABLES_CONNECTOR = 'test';
/** No server is used, so their variables need not be set. */
const SERVER_KEYS = ['log', 'registry', 'server'];

function timeOf({ at = 0 }: At = {}): number {
  const timeMs = parseTimeMs(String(at));
  if (typeof timeMs === 'number') return timeMs;
  throw new EvertError('BAD_INPUT', `at ${timeMs}`, 'Give milliseconds, or a time with its zone.');
}

/** The stages that a stage depends on, upstream ones first, and then the stage itself. */
function chainOf(stage: StageConfig): StageConfig[] {
  const upstream = sourcesRead(stage).flatMap((source) => stageWriting(source) ?? []);
  return [...new Set([...upstream.flatMap(chainOf), stage])];
}

/** The test gives each event its time, every stage reads from the start, and after a stream's last event time runs on to the present. */
function loadForTest(configFile: string, env: DriverOptions['env']): Config {
  const fromTheStart = ({ start }: { start: EventStageConfig['start'] }): { start: EventStageConfig['start'] } => ({
    start: start === 'latest' ? 'earliest' : start,
  });
  return loadConfig(configFile, env, {
    ignored: SERVER_KEYS,
    overrides: {
      // Evert would stamp its own streams with the time of arrival.
      streams: () => ({ external: true, maxSkew: FOREVER_MS, idle: 0 }),
      // An outbox may not write to an external stream, and no connector runs here.
      connectors: ({ tables }) => (Object.keys(tables).length > 0 ? { outboxes: {} } : null),
      joins: fromTheStart,
      aggregates: fromTheStart,
      steps: fromTheStart,
    },
  });
}

/** The tables that the stages read and do not write themselves. */
function tablesToGive(stages: readonly StageConfig[]): Set<TableConfig | SharedTable> {
  const read = stages.flatMap(sourcesRead).map((source) => (source.kind === 'changes' ? source.table : source));
  return new Set(read.filter((source) => source.kind === 'table' && source.origin !== 'derived'));
}

/** Writes the given rows, and for each connector a cut that has seen all of time. */
async function writeTables(
  deployment: Deployment,
  stages: readonly StageConfig[],
  { changes }: Given,
  { tables = {} }: DriverOptions,
): Promise<void> {
  const { context, log } = deployment;
  const lookups = stages.flatMap(lookupsOf);
  const cuts: Record<string, TableCut> = {};
  const connectors = new Set<string>();
  for (const table of tablesToGive(stages)) {
    const own = lookups.filter((lookup) => lookup.table === table);
    const onColumns = own.find(({ by }) => !by)?.on.flatMap(({ column }) => column ?? []) ?? [];
    const description = {
      ...(onColumns.length > 0 && { key: onColumns }),
      ...tables[matchName(table.name, Object.keys(tables)) ?? ''],
    };
    const used = own.flatMap(({ fields = [], by = [] }) => [...fields, ...by].filter((name) => name !== '*'));
    const connector = table.origin === 'captured' ? table.connector : SHARED_TABLES_CONNECTOR;
    connectors.add(connector);
    await new TableLedger(context, table.topic).recordWriter({ kind: 'connector', name: connector });
    const ownChanges = changes.filter((change) => change.table === table);
    cuts[table.topic] = await writeGivenTable(deployment, table, description, ownChanges, used);
  }
  const cut: ConnectorCut = { captureId: '', lsn: '0/0', timeMs: FOREVER_MS, tables: cuts };
  for (const name of connectors) {
    const { topic } = context.feed({ kind: 'connector', name });
    await log.ensureTopic(topic, PROGRESS_SETTINGS);
    await log.append(progressBatch(context, topic, { state: 'stopped', cut }));
  }
}

async function writeEvents({ log, registry }: Deployment, stream: StreamConfig, { events }: Given): Promise<void> {
  await log.ensureTopic(stream.topic, keptTopic(stream.partitions));
  const encoder = new EventEncoder(stream, await registry.register(subjectOf(stream.topic), stream.schema));
  for (const { event, timeMs } of events.filter((given) => given.stream === stream)) {
    encoder.add(event, () => `event ${encoder.count + 1} of ${stream.name}`, timeMs, orderHeaders(encoder.count));
  }
  for (const batch of encoder.outbox.take()) await log.append(batch);
}

async function runJoins(
  deployment: Deployment,
  joins: readonly StageConfig[],
  events: number,
): Promise<OutputRecord[]> {
  // What looks up an aggregate gets its newest rows, which would depend on how far that had come.
  for (const last of joins.filter(
    (join) => join === joins.at(-1) || (join.output === 'rows' && holdsEvents(join.input)),
  ))
    await runParts(deployment, chainOf(last), { untilCaughtUp: true });
  for (const join of joins) {
    for await (const [letter] of listDeadLetters(deployment.context, join, new AbortController().signal)) {
      throw new EvertError(
        'BAD_RECORD',
        `a record became a dead letter of ${join.name}: ${letter!.reason}`,
        'Correct the event or the join.',
      );
    }
  }
  // What a timer has derived has no number, and comes last.
  const numbered: [number, OutputRecord][] = [];
  for await (const records of tail(deployment, joins.at(-1)!, {
    fromStart: true,
    untilCaughtUp: true,
    headers: true,
  })) {
    for (const { key, value, time, headers: { [ORDER_HEADER]: number, ...headers } = {} } of records) {
      numbered.push([
        number === undefined ? events + Date.parse(time) : Number(number),
        { key, value: value!, time, headers },
      ]);
    }
  }
  if (joins.at(-1)!.output === 'rows') {
    const rows = [...new Map(numbered.map(([, record]) => [record.key!, record])).values()].filter(
      ({ value }) => value,
    );
    return rows.sort((a, b) => a.key!.localeCompare(b.key!, 'en', { numeric: true }));
  }
  return numbered.sort(([a], [b]) => a - b).map(([, record]) => record);
}

/** A way to test the joins of a config, with no servers. */
export function createDriver(configFile = 'evert.yaml', options: DriverOptions = {}): Driver {
  const config = loadForTest(configFile, options.env);
  const given: Given = { changes: [], events: [] };
  const change =
    (isDelete: boolean): Driver['upsert'] =>
    (table, row, at) => {
      given.changes.push({
        table: sourceOfKind(config, ['table'], table),
        row: { ...row },
        isDelete,
        timeMs: timeOf(at),
      });
    };
  return {
    upsert: change(false),
    delete: change(true),
    send(stream, event, at) {
      given.events.push({
        stream: sourceOfKind(config, ['stream'], stream),
        event: structuredClone(event),
        timeMs: timeOf(at),
      });
    },
    async drain(name) {
      const joins = chainOf(sourceOfKind(config, ['join'], name));
      const dataDirectory = mkdtempSync(joinPath(tmpdir(), 'evert-'));
      const deployment = await Deployment.open({ ...config, dataDirectory }, { logger: () => undefined });
      try {
        await writeTables(deployment, joins, given, options);
        for (const input of new Set(joins.map((join) => join.input)))
          if (input.kind === 'stream') await writeEvents(deployment, input, given);
        return await runJoins(deployment, joins, given.events.length);
      } finally {
        deployment.close();
        rmSync(dataDirectory, { recursive: true });
      }
    },
  };
}
