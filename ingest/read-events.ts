import { Span } from '../base/bytes.ts';
import type { EventEncoder } from '../runtime/event-encoder.ts';
import { isContainer } from '../schema/container.ts';
import { EVENT_BYTES_MAX } from '../schema/frame.ts';
import { AvroRecords } from './avro-records.ts';
import { BadEntry, type Entry, type EventRules, NOT_UTF8, type Splitter } from './entries.ts';
import { JsonLines } from './json-lines.ts';
import { JsonObjects } from './json-objects.ts';

export type EventFormat = 'json' | 'csv' | 'avro';

const BOM = Buffer.from('\ufeff');
const NOT_TEXT = new BadEntry(
  'this is an Avro container file',
  'Give it to evert produce as a file whose name ends in .avro.',
);

async function splitterFor(format: EventFormat, firstLine: string, rules: EventRules): Promise<Splitter> {
  if (format === 'csv') {
    const { CsvRows } = await import('./csv-rows.ts');
    return new CsvRows(rules);
  }
  // Where each event has a line, those after a broken one can still be found.
  return /^\{.*\}$/s.test(firstLine) ? new JsonLines() : new JsonObjects();
}

/** Gives the events of each chunk, which must be read before the next is asked for. */
export function readEvents(
  chunks: AsyncIterable<Buffer>,
  format: EventFormat,
  rules: EventRules,
): AsyncGenerator<Iterable<Entry>> {
  return format === 'avro' ? readAvro(chunks, rules) : readText(chunks, format, rules);
}

async function* readAvro(chunks: AsyncIterable<Buffer>, rules: EventRules): AsyncGenerator<Iterable<Entry>> {
  const records = new AvroRecords(rules);
  for await (const chunk of followedByUndefined(chunks)) {
    yield* records.blocks(chunk);
    if (records.isLost) return;
  }
}

async function* readText(
  chunks: AsyncIterable<Buffer>,
  format: EventFormat,
  rules: EventRules,
): AsyncGenerator<Iterable<Entry>> {
  let splitter: Splitter | undefined;
  let start = Buffer.alloc(0);
  for await (const chunk of followedByUndefined(chunks)) {
    if (!splitter) {
      // The first line decides how the input is split, so chunks are gathered until it is whole.
      if (chunk) start = Buffer.concat([start, chunk]);
      const [firstLine = '', ...rest] = start
        .toString()
        .trimStart()
        .split(/[\r\n]/, 2);
      if (chunk && rest.length === 0 && start.length <= EVENT_BYTES_MAX) continue;
      if (isContainer(start)) return yield [{ line: 1, event: NOT_TEXT }];
      // Every other byte of UTF-16 is often zero.
      if (firstLine.includes('\0')) return yield [{ line: 1, event: NOT_UTF8 }];
      splitter = await splitterFor(format, firstLine.trimEnd(), rules);
      yield await splitter.push(withoutBom(start));
      if (!chunk && !splitter.isLost) yield await splitter.push(undefined);
    } else yield await splitter.push(chunk);
    if (splitter.isLost) return;
  }
}

function withoutBom(bytes: Buffer): Buffer {
  return BOM.equals(bytes.subarray(0, BOM.length)) ? bytes.subarray(BOM.length) : bytes;
}

async function* followedByUndefined(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer | undefined> {
  yield* chunks;
  yield undefined;
}

/** Throws BAD_INPUT, with a message that starts with `prefix` and the entry's line. */
export function encodeEntry(encoder: EventEncoder, { line, item, event }: Entry, prefix: string): void {
  const place = (): string => `${line > 0 ? prefix + line : prefix.replace(/:$/, '')}${item ? `, event ${item}` : ''}`;
  if (event instanceof BadEntry) throw event.at(place());
  if (event instanceof Span) encoder.addAvro(event, place);
  else encoder.add(event, place);
}
