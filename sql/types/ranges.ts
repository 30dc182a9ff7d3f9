// Ranges and multiranges of any type that has an order. A value is the text that Postgres prints.
import { fail } from '../../schema/incomputable.ts';
import type { DataType, Order, Value } from '../values.ts';
import { orderByBytes, type TextRules } from './held-as-text.ts';
import { isInfiniteDate } from './times.ts';

/** A bound whose value is null is unlimited. */
interface Bound {
  readonly value: Value;
  readonly isInclusive: boolean;
}

interface Range {
  readonly lower: Bound;
  readonly upper: Bound;
}

/** Gives the types of the bounds of the built-in ranges and multiranges, by what their names start with. */
export const RANGE_ELEMENTS: ReadonlyMap<string, string> = new Map(
  Object.entries({ int4: 'int4', int8: 'int8', num: 'numeric', date: 'date', ts: 'timestamp', tstz: 'timestamptz' }),
);

/** Postgres writes each of these with its lower bound and without its upper one. */
const DISCRETE = /^(int4|int8|date)(multi)?range$/;
const BOUND = String.raw`(?:"(?:[^"\\]|\\.)*"|\\.|[^,)\]"\\])*`;
const RANGE = String.raw`([[(])(${BOUND}),(${BOUND})([\])])`;
const ONE_RANGE = new RegExp(`^${RANGE}$`, 's');
const ANY_RANGE = new RegExp(`${RANGE}|empty`, 'gis');

function unquoted(text: string): string {
  return text.replace(/\\(.)|"((?:[^"\\]|\\.|"")*)"/gs, (_, escaped, inner) =>
    escaped === undefined ? inner.replace(/\\(.)|"(")/gs, '$1$2') : escaped,
  );
}

function quoted(text: string): string {
  return /^$|[\s"\\()[\],]/.test(text) ? `"${text.replace(/["\\]/g, '$&$&')}"` : text;
}

class RangeCodec {
  constructor(
    private readonly element: DataType,
    private readonly order: Order,
    private readonly isDiscrete: boolean,
  ) {}

  /** Gives no range for an empty one, and undefined for a text that is not valid. */
  parseOne(text: string): Range[] | undefined {
    if (/^\s*empty\s*$/i.test(text)) return [];
    const [, opening, lowerText = '', upperText = '', closing] = ONE_RANGE.exec(text.trim()) ?? [];
    const written = opening ? this.between(this.bound(lowerText, opening), this.bound(upperText, closing!)) : undefined;
    if (!written?.[0] || !this.isDiscrete) return written;
    return this.between(this.stepped(written[0].lower, true), this.stepped(written[0].upper, false));
  }

  /** Sorts the ranges of a multirange, and merges those that overlap or touch. */
  parseMany(text: string): Range[] | undefined {
    const outline = text.replace(ANY_RANGE, '()').replace(/\s/g, '');
    if (!/^\{(\(\)(,\(\))*)?\}$/.test(outline)) return undefined;
    const parsed = (text.match(ANY_RANGE) ?? []).map((range) => this.parseOne(range));
    if (parsed.includes(undefined)) return undefined;
    const merged: Range[] = [];
    for (const range of (parsed.flat() as Range[]).sort((a, b) => (this.bytes(a) < this.bytes(b) ? -1 : 1))) {
      const last = merged.at(-1);
      if (!last || this.hasGap(last.upper, range.lower)) merged.push(range);
      else if (this.upperBytes(range.upper) > this.upperBytes(last.upper))
        merged.splice(-1, 1, { ...last, upper: range.upper });
    }
    return merged;
  }

  print({ lower, upper }: Range): string {
    const [from, to] = [lower, upper].map(({ value }) => (value === null ? '' : quoted(this.element.print(value))));
    return `${lower.isInclusive ? '[' : '('}${from},${to}${upper.isInclusive ? ']' : ')'}`;
  }

  bytes({ lower: { value, isInclusive }, upper }: Range): string {
    return (value === null ? '1' : `2${this.order.bytes(value)}${isInclusive ? 0 : 1}`) + this.upperBytes(upper);
  }

  private upperBytes({ value, isInclusive }: Bound): string {
    return value === null ? '3' : `2${this.order.bytes(value)}${isInclusive ? 1 : 0}`;
  }

  private bound(text: string, bracket: string): Bound | undefined {
    const value = text === '' ? null : this.element.parse!(unquoted(text));
    return value === undefined ? undefined : { value, isInclusive: value !== null && '[]'.includes(bracket) };
  }

  private between(lower: Bound | undefined, upper: Bound | undefined): Range[] | undefined {
    if (!lower || !upper) return undefined;
    const sign = lower.value === null || upper.value === null ? -1 : this.order.compare(lower.value, upper.value);
    if (sign > 0) return undefined;
    return sign === 0 && !(lower.isInclusive && upper.isInclusive) ? [] : [{ lower, upper }];
  }

  private stepped(bound: Bound, isInclusive: boolean): Bound | undefined {
    const value = bound.value as bigint | null;
    if (value === null || bound.isInclusive === isInclusive) return bound;
    if (this.element.sql === 'date' && isInfiniteDate(value)) return bound;
    // Reading the next value back refuses one that the type cannot hold.
    const next = this.element.parse!(this.element.print(value + 1n));
    return next === undefined ? undefined : { value: next, isInclusive };
  }

  private hasGap(upper: Bound, lower: Bound): boolean {
    const sign = upper.value === null || lower.value === null ? 1 : this.order.compare(upper.value, lower.value);
    return sign < 0 || (sign === 0 && !upper.isInclusive && !lower.isInclusive);
  }
}

export function rangeRules(name: string, kind: 'range' | 'multirange', element: DataType): TextRules | undefined {
  if (!element.order || !element.parse) return undefined;
  const codec = new RangeCodec(element, element.order, DISCRETE.test(name));
  const rangesOf = (text: string): Range[] | undefined =>
    kind === 'range' ? codec.parseOne(text) : codec.parseMany(text);
  const parse = (text: string): string | undefined => {
    const printed = rangesOf(text)?.map((range) => codec.print(range));
    return printed && (kind === 'range' ? (printed[0] ?? 'empty') : `{${printed.join(',')}}`);
  };
  // The 0 at the end puts an empty range first, and a multirange before any that starts with it.
  const bytes = (text: string): string =>
    `${(rangesOf(text) ?? fail('a text is not a valid range')).map((range) => codec.bytes(range)).join('')}0`;
  return { parse, order: orderByBytes(bytes, element.order.hasOneSpelling) };
}
