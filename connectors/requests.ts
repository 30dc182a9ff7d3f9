// What commands ask of a connector. Whichever process owns it carries them out, in order.

import type { PartContext } from '../coordination/context.ts';
import { Ledger } from '../coordination/ledger.ts';
import type { Names } from '../coordination/names.ts';
import { REREAD_LENGTH_MAX } from './capture-cut.ts';

export interface Request {
  readonly topic: string;
  /** The rows to read again. Without it, all of them. */
  readonly keys?: readonly string[];
  readonly rowsPerSecond?: number;
}

export function requestsTopic(names: Names, connector: string): string {
  return names.internal('requests', connector);
}

export function requestsOf({ log, names }: PartContext, connector: string): Ledger<Request> {
  return new Ledger(log, requestsTopic(names, connector));
}

/** As many as it takes for each to fit in a cut. */
export function keyRequests(topic: string, keys: readonly string[]): Request[] {
  const groups: string[][] = [];
  let length = Infinity;
  for (const key of keys) {
    if (length + key.length > REREAD_LENGTH_MAX / 2) {
      groups.push([]);
      length = 0;
    }
    groups.at(-1)!.push(key);
    length += key.length + 1;
  }
  return groups.map((group) => ({ topic, keys: group }));
}
