import { finished } from 'node:stream/promises';
import { type CsvError, Parser } from 'csv-parse';
import { matchName, suggest } from '../base/nearest.ts';
import { EVENT_BYTES_MAX } from '../schema/frame.ts';
import { type Field, type RecordType, withoutNull } from '../schema/types.ts';
import { BadEntry, decodeText, type Entry, NOT_UTF8, parseOr, type Splitter, tooLong } from './entries.ts';

const TOO_LONG = tooLong('row', 'Make it smaller, or close its quotes.');
const BAD_QUOTES = new BadEntry(
  'a quote is out of place, or never closed',
  'Put the whole cell in double quotes, and write each quote within it twice.',
);

/**
 * Converts a cell to JSON. Text that does not convert stays as it is, so that the check against the schema names it.
 */
function cellValue({ type: declared, default: preset }: Field, text: string): unknown {
  const { type } = withoutNull(declared);
  if (text === '') return declared.type === 'string' && preset === undefined ? '' : undefined;
  if (type === 'string') return text;
  if (type === 'array' || type === 'map' || type === 'record') return parseOr(text, text);
  const trimmed = text.trim();
  if (type === 'boolean') return parseBoolean(trimmed) ?? text;
  if (trimmed === '') return undefined;
  // A data frame writes 1 as 1.0 when the column has missing values.
  if (type === 'int' || type === 'long') return trimmed.replace(/^(-?\d+)\.0+$/, '$1');
  return trimmed;
}

function parseBoolean(text: string): boolean | undefined {
  if (/^(t|true|y|yes|1)$/i.test(text)) return true;
  if (/^(f|false|n|no|0)$/i.test(text)) return false;
  return undefined;
}

/** Reads CSV whose first row names the schema's fields. */
export class CsvRows implements Splitter {
  isLost = false;
  private readonly parser: Parser;
  private readonly rows: Buffer[][] = [];
  /** A column with no name has no field, and must be empty. */
  private columns: (Field | undefined)[] | undefined;
  private line = 1;

  constructor(
    private readonly type: RecordType,
    header: string,
  ) {
    this.parser = new Parser({
      // No field's name can hold one of these characters, so the first that the header has is its delimiter.
      delimiter: /[,;\t|]/.exec(header)?.[0] ?? ',',
      // CSV that is typed by hand often has a space after each delimiter, as in "id, name".
      ltrim: /[,;|] /.test(header),
      record_delimiter: ['\r\n', '\n', '\r'],
      encoding: null,
      relax_column_count: true,
      max_record_size: EVENT_BYTES_MAX,
      on_record: (row: unknown) => {
        this.rows.push(row as Buffer[]);
      },
    });
    // `entries` reads the error from the parser.
    this.parser.on('error', () => undefined).resume();
  }

  async push(chunk: Buffer | undefined): Promise<Iterable<Entry>> {
    const { parser } = this;
    if (chunk) await new Promise((resolve) => parser.write(chunk, resolve));
    else await finished(parser.end()).catch(() => undefined);
    return this.entries();
  }

  private *entries(): Iterable<Entry> {
    for (const row of this.rows.splice(0)) {
      const { line } = this;
      const cells = row.map(decodeText);
      this.line += cells.join().split('\n').length;
      if (cells.every((cell) => cell?.trim() === '')) continue;
      const event = this.readRow(cells);
      // Without a good header no later row can be read.
      this.isLost = !this.columns;
      if (event) yield { line, event };
      if (this.isLost) return;
    }
    const error = this.parser.errored as CsvError | null;
    this.isLost = error !== null;
    if (error) yield { line: this.line, event: error.code === 'CSV_MAX_RECORD_SIZE' ? TOO_LONG : BAD_QUOTES };
  }

  /** Returns an event or a `BadEntry`, or undefined for a good header. */
  private readRow(cells: readonly (string | undefined)[]): unknown {
    if (!cells.every((cell) => cell !== undefined)) return NOT_UTF8;
    return this.columns ? this.eventOf(cells) : this.takeHeader(cells);
  }

  private takeHeader(cells: readonly string[]): BadEntry | undefined {
    const { fields } = this.type;
    const names = fields.map(({ name }) => name);
    const columns: (Field | undefined)[] = [];
    for (const cell of cells.map((text) => text.trim())) {
      const name = matchName(cell, names);
      const field = fields.find((one) => one.name === name);
      // The message does not quote the cell, because a file with no header has an event here.
      const column = `column ${columns.length + 1} of the header`;
      if (!field && cell !== '')
        return new BadEntry(
          `${column} names no field`,
          `The first row must name the fields, and nothing else. ${suggest(cell, names)}`,
        );
      if (field && columns.includes(field)) return new BadEntry(`${column} names ${name} again`, 'Keep one of them.');
      columns.push(field);
    }
    this.columns = columns;
    return undefined;
  }

  private eventOf(cells: readonly string[]): unknown {
    const columns = this.columns!;
    const named = columns.findLastIndex(Boolean) + 1;
    if (cells.length < named || cells.some((cell, index) => cell !== '' && !columns[index]))
      return new BadEntry(
        `the row's ${cells.length} cells do not match the header's ${named} names`,
        'Give each row a cell for each name, and quote a cell that holds the separator.',
      );
    const event: Record<string, unknown> = Object.create(null);
    for (const [index, field] of columns.entries()) {
      const value = field && cellValue(field, cells[index]!);
      if (value !== undefined) event[field!.name] = value;
    }
    return event;
  }
}
