import { finished } from 'node:stream/promises';
import { type CsvError, Parser } from 'csv-parse';
import { EVENT_BYTES_MAX } from '../schema/frame.ts';
import { mismatchFinder } from '../schema/from-json.ts';
import { Mismatch } from '../schema/mismatch.ts';
import { unknownFieldsHandler } from '../schema/unknown-fields.ts';
import { type CellReader, cellReader, holdsText } from './csv-cells.ts';
import { cellsOf, countLineBreaks, type Header, HeaderFinder, ROW_TOO_LONG, type TextRow } from './csv-header.ts';
import { BadEntry, decodeText, type Entry, type EventRules, NOT_UTF8, type Splitter } from './entries.ts';

const BAD_QUOTES = new BadEntry(
  'a quote is out of place, or never closed',
  'Put the whole cell in double quotes, and write each quote within it twice.',
);
const EVENT_AS_TITLE = new BadEntry(
  'the row is above the header, and looks like an event',
  'Move it below the header, or remove it if it is a title.',
);

/** Says where a column's cells go in the event. */
interface Target {
  readonly index: number;
  readonly key: string;
  readonly read: CellReader;
  /** Whether `""` in this column is the empty text, where an empty cell would leave the field out. */
  readonly keepsQuotedEmpty: boolean;
}

function targetsOf({ columns, dialect, text }: Header, { locale, unknownFields }: EventRules): Target[] {
  const style = { separator: dialect.delimiter, decimalMark: locale?.decimalMark };
  // Postgres writes null as nothing and the empty text as "". A program that quotes every cell writes both as "".
  const quotesEveryCell = /^"[^\r\n]*"\s*$/.test(text);
  return columns.flatMap(({ name, field }, index): Target | [] => {
    if (field) {
      const keepsQuotedEmpty = !quotesEveryCell && holdsText(field);
      return { index, key: field.name, read: cellReader(field, style), keepsQuotedEmpty };
    }
    if (name === '' || unknownFields?.kind !== 'gather') return [];
    return { index, key: name, read: (cell) => cell || undefined, keepsQuotedEmpty: false };
  });
}

/** Reads the rows below a header. */
class BodyRows implements Splitter {
  isLost = false;
  private readonly parser: Parser;
  private readonly targets: readonly Target[];
  private readonly namedCount: number;
  /** Each row comes with the offset in the parser's input at which it ends. */
  private readonly rows: { readonly cells: string[]; readonly end: number }[] = [];
  /** These are the bytes of the parser's input from `unreadStart` on. */
  private unread: Buffer = Buffer.alloc(0);
  private unreadStart = 0;

  constructor(
    private readonly header: Header,
    private readonly rules: EventRules,
    private line: number,
  ) {
    this.targets = targetsOf(header, rules);
    this.namedCount = header.columns.findLastIndex(({ name }) => name !== '') + 1;
    this.parser = new Parser({
      ...header.dialect,
      record_delimiter: ['\r\n', '\n', '\r'],
      relax_column_count: true,
      max_record_size: EVENT_BYTES_MAX,
      on_record: (cells: string[], { bytes }) => {
        this.rows.push({ cells, end: bytes });
        return null;
      },
    });
    // `entries` reads the error from the parser.
    this.parser.on('error', () => undefined).resume();
  }

  async push(chunk: Buffer | undefined): Promise<Iterable<Entry>> {
    const { parser } = this;
    if (chunk) {
      this.unread = Buffer.concat([this.unread, chunk]);
      await new Promise((resolve) => parser.write(chunk, resolve));
    } else await finished(parser.end()).catch(() => undefined);
    return this.entries();
  }

  /** Whether a row above the header would be a good event, which must not be skipped as a title. */
  isEvent({ text }: TextRow): boolean {
    const cells = cellsOf(text, this.header.dialect);
    if (cells.filter(Boolean).length <= Math.max(1, this.namedCount / 2)) return false;
    const event = this.eventOf(cells, text);
    if (event instanceof BadEntry) return false;
    const { schema, unknownFields, locale } = this.rules;
    const known = unknownFieldsHandler(schema.type, unknownFields)(event);
    // Any zone will do to tell whether a cell holds a time.
    return mismatchFinder(schema.type, { dateOrder: locale?.dateOrder, offsetAt: () => 0 })(known).length === 0;
  }

  private *entries(): Iterable<Entry> {
    for (const { cells, end } of this.rows.splice(0)) {
      const { line } = this;
      const bytes = this.unread.subarray(0, end - this.unreadStart);
      const text = decodeText(bytes);
      this.unread = this.unread.subarray(bytes.length);
      this.unreadStart = end;
      this.line += countLineBreaks(text ?? bytes.toString());
      if (text === undefined) yield { line, event: NOT_UTF8 };
      else if (cells.some((cell) => cell.trim() !== '')) yield { line, event: this.eventOf(cells, text) };
    }
    const error = this.parser.errored as CsvError | null;
    const isTooLong = error?.code === 'CSV_MAX_RECORD_SIZE' || this.unread.length > 2 * EVENT_BYTES_MAX;
    this.isLost = error !== null || isTooLong;
    if (this.isLost) yield { line: this.line, event: isTooLong ? ROW_TOO_LONG : BAD_QUOTES };
  }

  private fitsHeader(cells: readonly string[]): boolean {
    const { columns } = this.header;
    if (cells.length < this.namedCount) return false;
    // A data frame writes its row numbers in a first column with no name, which counts as unknown.
    const unnamedFrom = this.rules.unknownFields?.kind === 'ignore' ? this.namedCount : 0;
    return cells.every((cell, index) => index < unnamedFrom || columns[index]?.name || cell.trim() === '');
  }

  private eventOf(cells: readonly string[], text: string): Record<string, unknown> | BadEntry {
    if (!this.fitsHeader(cells)) return this.badShape(cells);
    const event: Record<string, unknown> = Object.create(null);
    // With each quoted stretch cut down to one quote, the row splits at every separator.
    const quoted = text.includes('""') ? text.replace(/"[^"]*"/g, '"').split(this.header.dialect.delimiter) : undefined;
    for (const { index, key, read, keepsQuotedEmpty } of this.targets) {
      try {
        const value = read(cells[index]!);
        if (value !== undefined) event[key] = value;
        else if (keepsQuotedEmpty && quoted?.[index]?.includes('"')) event[key] = '';
      } catch (error) {
        if (!(error instanceof Mismatch)) throw error;
        return new BadEntry(`field ${key} ${error.message}`, error.fix);
      }
    }
    return event;
  }

  private badShape(cells: readonly string[]): BadEntry {
    const { columns } = this.header;
    const unnamed = cells.findIndex((cell, index) => cell.trim() !== '' && columns[index]?.name === '');
    if (unnamed >= 0 && cells.length === columns.length)
      return new BadEntry(`column ${unnamed + 1} has a value, and no name in the header`, 'Name it, or remove it.');
    return new BadEntry(
      `the row's ${cells.length} cells do not match the header's ${this.namedCount} names`,
      'Give each row a cell for each name, and quote a cell that holds the separator.',
    );
  }
}

/** Reads CSV with a header that names the schema's fields, and skips the titles above it. */
export class CsvRows implements Splitter {
  private readonly finder: HeaderFinder;
  private body: BodyRows | undefined;
  private hasFailed = false;

  constructor(private readonly rules: EventRules) {
    this.finder = new HeaderFinder(rules);
  }

  get isLost(): boolean {
    return this.body?.isLost ?? this.hasFailed;
  }

  async push(chunk: Buffer | undefined): Promise<Iterable<Entry>> {
    if (this.body) return this.body.push(chunk);
    const search = this.finder.push(chunk);
    if (search.kind === 'not-yet') return [];
    if (search.kind === 'failed') return this.fail(search.line, search.problem);
    const body = new BodyRows(search.header, this.rules, search.restLine);
    const misplaced = search.titles.find((title) => body.isEvent(title));
    if (misplaced) return this.fail(misplaced.line, EVENT_AS_TITLE);
    this.body = body;
    // If the input has ended, the header was its last row.
    return chunk ? body.push(search.rest) : [];
  }

  private fail(line: number, event: BadEntry): Entry[] {
    this.hasFailed = true;
    return [{ line, event }];
  }
}
