import { Span } from '../base/bytes.ts';
import type { SourceConfig } from '../config/config.ts';
import { listHeaders } from '../log/headers.ts';
import { requireRanges } from '../log/offsets.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { type ScanRange, scan } from '../log/scan.ts';
import type { Deployment } from '../pipeline/deployment.ts';
import { bodyOf, schemaIdOf } from '../schema/frame.ts';
import { parseJsonExactly } from '../schema/from-json.ts';
import { formatTimestamp } from '../schema/instants.ts';
import { RecordLayout } from '../schema/layout.ts';
import { BySchema, MALFORMED, Unreadable } from '../schema/registry.ts';
import type { Schema } from '../schema/schema.ts';
import { type JsonObject, jsonWriter } from '../schema/to-json.ts';
import { NOT_JSON } from '../schema/value-reader.ts';
import { writerOf } from '../store/table-source.ts';

export interface TailOptions {
  readonly fromStart?: boolean;
  /** End at the records that were there at the start. */
  readonly untilCaughtUp?: boolean;
  /** Include each record's headers. */
  readonly headers?: boolean;
  readonly signal?: AbortSignal;
}

export interface TailRecord {
  readonly key: string | null;
  /** It is null for a deleted row, and where there is an `error`. */
  readonly value: JsonObject | null;
  readonly time: string;
  readonly partition: number;
  readonly offset: number;
  /** The values of a name that comes several times are joined by commas. */
  readonly headers?: Readonly<Record<string, string>>;
  /** Why the value cannot be read. */
  readonly error?: string;
}

type Decode = (value: Span) => JsonObject | Unreadable;

export function decoder(schema: Schema): Decode {
  const layout = new RecordLayout(schema.type);
  const toJson = jsonWriter(schema.type);
  const body = new Span();
  return (value) => (layout.locate(bodyOf(value, body)) ? (toJson(schema.decode(body)) as JsonObject) : MALFORMED);
}

export const decodeJson: Decode = (value) => {
  try {
    return parseJsonExactly(value.text()) as JsonObject;
  } catch {
    return NOT_JSON;
  }
};

function headersOf(record: RecordCursor): Record<string, string> {
  const joined = new Map<string, string>();
  for (const [name, value] of listHeaders(record.headers))
    joined.set(name, joined.has(name) ? `${joined.get(name)},${value}` : value);
  return Object.fromEntries(joined);
}

/** Yields the records of one fetch at a time. */
export async function* tail(
  deployment: Deployment,
  source: SourceConfig,
  options: TailOptions,
): AsyncGenerator<TailRecord[]> {
  const ranges = await requireRanges(deployment.log, source.topic);
  const from = ranges.map(({ start, end }) => (options.fromStart ? start : end));
  const until = options.untilCaughtUp ? ranges.map(({ end }) => end) : undefined;
  yield* decodedRecords(deployment, source, { from, until, signal: options.signal }, options);
}

export async function* decodedRecords(
  { log, registry, context }: Deployment,
  source: SourceConfig,
  range: ScanRange,
  options: Pick<TailOptions, 'headers'> = {},
): AsyncGenerator<TailRecord[]> {
  const writer = source.kind === 'table' ? await writerOf(context, source) : undefined;
  const decoders = new BySchema(registry.of(writer?.namespace), decoder);
  const isJson = 'format' in source && source.format === 'json';
  for await (const fetched of scan(log, source.topic, range)) {
    const records: TailRecord[] = [];
    for (const record = new RecordCursor(fetched); record.next(); ) {
      const schemaId = schemaIdOf(record.value);
      const decode = isJson ? decodeJson : (decoders.get(schemaId) ?? (await decoders.load(schemaId)));
      const value = record.value && (decode instanceof Unreadable ? decode : decode(record.value));
      records.push({
        key: record.key?.text() ?? null,
        value: value instanceof Unreadable ? null : value,
        time: formatTimestamp(BigInt(record.timeMs), { digits: 3, local: false }),
        partition: fetched.partition,
        offset: record.offset,
        ...(options.headers && { headers: headersOf(record) }),
        ...(value instanceof Unreadable && { error: value.reason }),
      });
    }
    if (records.length > 0) yield records;
  }
}
