import { el } from './dom.ts';

const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (number: number): string => Math.round(number).toLocaleString('en');
export const compact = (number: number): string =>
  COMPACT.format(number < 10 ? Math.round(number * 10) / 10 : Math.round(number));

export function bytes(number: number): string {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, number)) / 10));
  return `${compact(number / 1024 ** power)} ${['B', 'kB', 'MB', 'GB'][power]}`;
}

export function duration(seconds: number): string {
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

export function staleness({ stalenessSeconds: seconds }: { readonly stalenessSeconds?: number | null }): string {
  if (seconds === undefined) return '–';
  if (seconds === null) return 'unknown';
  return seconds < 10 ? `${seconds.toFixed(1)} s` : duration(seconds);
}

/** `nowMs` comes from the server's clock, because the browser's may differ from it. */
export function ago(time: string, nowMs: number): Element | false {
  if (!time) return false;
  return el('time', { datetime: time, title: time }, `${duration((nowMs - Date.parse(time)) / 1000)} ago`);
}

export const plural = (number: number, word: string): string => `${count(number)} ${word}${number === 1 ? '' : 's'}`;

/** Turns one of the server's messages into a sentence. Its first word stays as it is, since that may be a name. */
export const sentence = (message: string): string => (/[.?!]$/.test(message) ? message : `${message}.`);

/** Shows what stands in backticks as code. */
export function withCode(text: string): (Element | string)[] {
  return text.split('`').map((piece, at) => (at % 2 === 1 ? el('code', {}, piece) : piece));
}
