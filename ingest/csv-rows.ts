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

/** A cell as JSON. What does not convert stays text, for the schema's check to name. */
function cellValue({ type: declared, default: preset }: Field, text: string): unknown {
  const { type } = withoutNull(declared);
  if (text === '') return declared.type === 'string' && preset === undefined ? '' : undefined;
  if (type === 'string') return text;
  const word = text.trim();
  if (type === 'boolean') return /^(t|true|y|yes|1)$/i.test(word) || (/^(f|false|n|no|0)$/i.test(word) ? false : text);
  // Data frames write a whole number so when its column has gaps.
  if (type === 'int' || type === 'long') return word.replace(/^(-?\d+)\.0+$/, '$1') || undefined;
  return type === 'array' || type === 'map' || type === 'record' ? parseOr(text, text) : word || undefined;
}

/** Rows under a header that names the schema's fields. */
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
      // No field's name can hold one of these.
      delimiter: /[,;\t|]/.exec(header)?.[0] ?? ',',
      // As it is typed by hand: "id, name".
      ltrim: /[,;|] /.test(header),
      record_delimiter: ['\r\n', '\n', '\r'],
      encoding: null,
      relax_column_count: true,
      max_record_size: EVENT_BYTES_MAX,
      on_record: (row: unknown) => void this.rows.push(row as Buffer[]),
    });
    // `push` reads the error from the parser.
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
      const isHeader = !this.columns;
      const texts = cells as string[];
      const event = cells.includes(undefined) ? NOT_UTF8 : isHeader ? this.takeHeader(texts) : this.eventOf(texts);
      this.isLost = !this.columns;
      if (event) yield { line, event };
      if (this.isLost) return;
    }
    const error = this.parser.errored as CsvError | null;
    this.isLost = error !== null;
    if (error) yield { line: this.line, event: error.code === 'CSV_MAX_RECORD_SIZE' ? TOO_LONG : BAD_QUOTES };
  }

  private takeHeader(cells: readonly string[]): BadEntry | undefined {
    const { fields } = this.type;
    const names = fields.map(({ name }) => name);
    const columns: (Field | undefined)[] = [];
    for (const cell of cells.map((text) => text.trim())) {
      const name = matchName(cell, names);
      const field = fields.find((one) => one.name === name);
      // Not quoted, because a file with no header has an event here.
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
