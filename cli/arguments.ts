import { InvalidArgumentError } from 'commander';
import { brokerList } from '../config/file-format.ts';
import { parseTimeMs } from '../schema/instants.ts';

export function wholeNumber(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number.');
}

export function time(text: string): number {
  const timeMs = parseTimeMs(text);
  if (typeof timeMs === 'number') return timeMs;
  throw new InvalidArgumentError(`It ${timeMs}.`);
}

export function repeated(next: string, all: readonly string[] = []): string[] {
  return [...all, next];
}

export function brokers(text: string): string {
  if (brokerList.safeParse(text).success) return text;
  throw new InvalidArgumentError('Give HOST:PORT, or several with commas between.');
}
