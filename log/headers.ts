import { ByteWriter, Span } from '../base/bytes.ts';

/** A record's headers, as they lie in a batch. */
export interface Headers extends Span {
  count: number;
}

export const NO_HEADERS: Headers = Object.assign(new Span(), { count: 0 });

/** The names of the headers that Evert writes. */
export const HEADER = {
  id: Span.of('evert.id'),
  miss: Span.of('evert.miss'),
  mark: Span.of('evert.mark'),
  error: Span.of('evert.error'),
  position: Span.of('evert.position'),
  operation: Span.of('evert.op'),
  lsn: Span.of('evert.lsn'),
  transaction: Span.of('evert.xid'),
} as const;

export class HeaderWriter extends ByteWriter implements Headers {
  count = 0;

  startFrom(headers: Headers): this {
    this.count = headers.count;
    return this.clear().span(headers);
  }

  add(name: Span, value: Span): this {
    this.count++;
    return this.sized(name).sized(value);
  }
}

/** Every header as text, in order. A name can come more than once. */
export function listHeaders(headers: Headers): [name: string, value: string][] {
  const rest = new Span().point(headers.buffer, headers.start, headers.end);
  const takeText = (): string => {
    const length = Math.max(0, rest.takeVarint());
    rest.start += length;
    return rest.buffer.toString('utf8', rest.start - length, rest.start);
  };
  const found: [string, string][] = [];
  while (found.length < headers.count && rest.length > 0) found.push([takeText(), takeText()]);
  return found;
}

export function headerValues(headers: Headers, name: Span): string[] {
  const wanted = name.text();
  return listHeaders(headers).flatMap(([found, value]) => (found === wanted ? [value] : []));
}
