// Finds the header of a CSV file: the first row that names the schema's fields.

import { parse } from 'csv-parse/sync';
import { matchName, suggest } from '../base/nearest.ts';
import { EVENT_BYTES_MAX } from '../schema/frame.ts';
import { UNKNOWN_FIELDS_FIX } from '../schema/mismatch.ts';
import type { Field } from '../schema/types.ts';
import { isRequired } from './csv-cells.ts';
import { BadEntry, decodeText, type EventRules, NOT_UTF8, tooLong } from './entries.ts';

export const TITLE_ROWS_MAX = 20;
export const ROW_TOO_LONG = tooLong('row', 'Make it smaller, or close its quotes.');

const SEPARATORS = [',', ';', '\t', '|'];
/** A row ends at a line break outside a quoted cell. A quote within a title, as in `12" pipes`, opens no cell. */
const ROW = /((?:(?<![^\r\n,;\t|])(?:"[^"]*(?:"|$))+|[^\r\n])[^\r\n"]*)*(\r\n?|\n|$)/y;
const BLANK = /^[\s,;|"]*$/;
/** Excel reads the separator from such a line, and pads the line when it saves the file again. */
const SEP_LINE = /^"?sep=([^"\r\n])"?\1*\s*$/i;

export interface Column {
  readonly name: string;
  /** It is undefined if the schema has no such field, or the column has no name. */
  readonly field: Field | undefined;
}

export interface Dialect {
  readonly delimiter: string;
  readonly ltrim: boolean;
}

export interface TextRow {
  readonly line: number;
  readonly text: string;
}

export interface Header extends TextRow {
  readonly dialect: Dialect;
  readonly columns: readonly Column[];
}

export type HeaderSearch =
  | { readonly kind: 'not-yet' }
  | { readonly kind: 'failed'; readonly line: number; readonly problem: BadEntry }
  | {
      readonly kind: 'found';
      readonly header: Header;
      readonly titles: readonly TextRow[];
      /** The bytes after the header, and the line on which they start. */
      readonly rest: Buffer;
      readonly restLine: number;
    };

/** Gives no cells for a row that is not CSV, as a title need not be. */
export function cellsOf(text: string, dialect: Dialect): string[] {
  try {
    return parse(text, { ...dialect, record_delimiter: ['\r\n', '\n', '\r'] })[0] ?? [];
  } catch {
    return [];
  }
}

export function countLineBreaks(text: string): number {
  return text.match(/\r\n?|\n/g)?.length ?? 0;
}

/** Drops accents, letter case and what stands between words. A sign such as % stays, since it changes the meaning. */
function fold(name: string): string {
  return name
    .normalize('NFKD')
    .replace(/[\p{M}\p{Pd}\s_./:()[\]]/gu, '')
    .toLowerCase();
}

function countFields({ columns }: Header): number {
  return columns.filter(({ field }) => field).length;
}

function isUnknown({ name, field }: Column): boolean {
  return name !== '' && !field;
}

export class HeaderFinder {
  private readonly fields: readonly Field[];
  private readonly names: readonly string[];
  private readonly required: readonly Field[];
  private readonly byFoldedName = new Map<string, Field[]>();
  private readonly titles: TextRow[] = [];
  private separators = SEPARATORS;
  /** Of the rows that are no header, this one names the most fields, so an error is about it. */
  private nearest: Header | undefined;
  private unread: Buffer = Buffer.alloc(0);
  private line = 1;

  constructor(private readonly rules: EventRules) {
    const { schema, unknownFields } = rules;
    const gathering = unknownFields?.kind === 'gather' ? unknownFields.into : undefined;
    this.fields = schema.type.fields;
    this.names = this.fields.map(({ name }) => name);
    this.required = this.fields.filter((field) => isRequired(field) && field.name !== gathering);
    for (const field of this.fields) {
      const spellings = [field.name, field.column ?? field.name, ...(field.aliases ?? [])];
      for (const folded of new Set(spellings.map(fold)))
        this.byFoldedName.set(folded, [...(this.byFoldedName.get(folded) ?? []), field]);
    }
    this.byFoldedName.delete('');
  }

  /** With no chunk, the input has ended. An input with no rows stays at `not-yet`. */
  push(chunk: Buffer | undefined): HeaderSearch {
    if (chunk) this.unread = Buffer.concat([this.unread, chunk]);
    // In Latin-1 a character is a byte, so the offsets of the text are those of the bytes.
    const bytes = this.unread.toString('latin1');
    for (let at = 0; at < bytes.length; ) {
      ROW.lastIndex = at;
      const [row, , ending] = ROW.exec(bytes)!;
      if (row.length > EVENT_BYTES_MAX) return { kind: 'failed', line: this.line, problem: ROW_TOO_LONG };
      at += row.length;
      if (chunk && at === bytes.length && !ending!.endsWith('\n')) break;
      const outcome = this.takeRow(row.length);
      if (outcome) return outcome;
    }
    return chunk || !this.nearest ? { kind: 'not-yet' } : this.failure(this.nearest);
  }

  private takeRow(length: number): HeaderSearch | undefined {
    const { line } = this;
    const text = decodeText(this.unread.subarray(0, length));
    if (text === undefined) return { kind: 'failed', line, problem: NOT_UTF8 };
    this.unread = this.unread.subarray(length);
    this.line += countLineBreaks(text);
    if (BLANK.test(text)) return undefined;
    const [, separator] = SEP_LINE.exec(text) ?? [];
    if (separator) {
      this.separators = [separator];
      return undefined;
    }
    const header = this.asHeader({ line, text });
    if (this.isHeader(header)) {
      if (this.problemOf(header)) return this.failure(header);
      return { kind: 'found', header, titles: this.titles, rest: this.unread, restLine: this.line };
    }
    if (!this.nearest || countFields(header) > countFields(this.nearest)) this.nearest = header;
    return this.titles.push({ line, text }) > TITLE_ROWS_MAX ? this.failure(this.nearest) : undefined;
  }

  /** Splits the row at the separator with which it names the most fields, or else has the most cells. */
  private asHeader(row: TextRow): Header {
    const present = this.separators.filter((separator) => row.text.includes(separator));
    const readings = (present.length > 0 ? present : this.separators.slice(0, 1)).map((delimiter): Header => {
      // CSV that is typed by hand often has a space after each separator, as in "id, name".
      const dialect = { delimiter, ltrim: delimiter !== '\t' && row.text.includes(`${delimiter} `) };
      const columns = cellsOf(row.text, dialect).map((cell) => this.columnNamed(cell.trim()));
      return { ...row, dialect, columns };
    });
    return readings.sort((a, b) => countFields(b) - countFields(a) || b.columns.length - a.columns.length)[0]!;
  }

  private columnNamed(name: string): Column {
    const exact = matchName(name, this.names);
    if (exact) return { name, field: this.fields[this.names.indexOf(exact)] };
    const alike = this.byFoldedName.get(fold(name)) ?? [];
    return { name, field: alike.length === 1 ? alike[0] : undefined };
  }

  private missingFrom({ columns }: Header): Field[] {
    const named = new Set(columns.map(({ field }) => field));
    return this.required.filter((field) => !named.has(field));
  }

  private isHeader(header: Header): boolean {
    const count = countFields(header);
    if (count === 0 || this.missingFrom(header).length > 0) return false;
    // A label and its value, such as "Country,Norway", can name one field by chance.
    const mayBeLabel = count === 1 && header.columns.filter(isUnknown).length === 1;
    return this.required.length > 0 || !mayBeLabel;
  }

  /** The messages quote no cell, because a file with no header has an event here. */
  private problemOf({ columns }: Header): BadEntry | undefined {
    const choice = this.rules.unknownFields?.kind ?? 'reject';
    const seen = new Set<Field | string>();
    for (const [index, column] of columns.entries()) {
      const { name, field } = column;
      const place = `column ${index + 1} of the header`;
      if (isUnknown(column) && this.byFoldedName.has(fold(name)))
        return new BadEntry(`${place} could name several fields`, 'Spell it as the schema does.');
      if (isUnknown(column) && choice === 'reject')
        return new BadEntry(
          `${place} names no field`,
          `${suggest(name, this.names)} A field's aliases in the schema name it too. ${UNKNOWN_FIELDS_FIX}`,
        );
      if (seen.has(field ?? name))
        return new BadEntry(`${place} names ${field?.name ?? 'an unknown field'} again`, 'Keep one of them.');
      if (field || (name !== '' && choice === 'gather')) seen.add(field ?? name);
    }
    return undefined;
  }

  private failure(header: Header): HeaderSearch {
    const { line } = header;
    if (countFields(header) === 0) {
      const fix = `Start with a header such as ${this.names.slice(0, 5).join(',')}, below at most ${TITLE_ROWS_MAX} rows of titles.`;
      return { kind: 'failed', line, problem: new BadEntry('no row at the top names a field of the schema', fix) };
    }
    const missing = this.missingFrom(header).map(({ name }) => name);
    const incomplete =
      missing.length > 0
        ? new BadEntry(
            `the header has no column for ${missing.join(', ')}`,
            'Add it, or give it a default in the schema.',
          )
        : new BadEntry('the row could be a header, or a label with its value', 'Remove its unknown column.');
    return { kind: 'failed', line, problem: this.problemOf(header) ?? incomplete };
  }
}
