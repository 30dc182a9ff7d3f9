// An outbox has no snapshot to make up for a gap. So the cut remembers its tables, and the stream goes on routing their
// rows by OID after a migration has renamed, replaced or dropped them.
import { digest } from '../../base/digest.ts';
import type { EvertError } from '../../base/errors.ts';
import { type Cause, causeOf } from '../../base/problem.ts';
import type { OutboxConfig } from '../../config/config.ts';
import type { Database } from '../protocol/database.ts';
import { isTableFailure } from './refusals.ts';
import { describeOutbox, type SourceOutbox } from './source-table.ts';

/** The slot may still hold rows of this many tables that had an outbox's name in turn. */
const ORIGINS_MAX = 8;

export interface CapturedOutbox extends Pick<SourceOutbox, 'payload' | 'route'> {
  /** Stands for the names that the config gave. If those are the same, a failure comes from a migration. */
  readonly definition: string;
  /** The OIDs of its tables. The present one comes first. */
  readonly origins: readonly number[];
  readonly failure?: Cause;
}

export type CapturedOutboxes = Readonly<Record<string, CapturedOutbox>>;

export type ExaminedOutbox =
  | { readonly source: SourceOutbox; readonly failure?: undefined }
  | { readonly source?: undefined; readonly failure: EvertError };

function definitionOf({ from, payload, route }: OutboxConfig): string {
  return digest([from, payload, route], 8);
}

function knownOutbox(known: CapturedOutboxes | undefined, { name }: OutboxConfig): CapturedOutbox | undefined {
  return known && Object.hasOwn(known, name) ? known[name] : undefined;
}

/** Gives the failure of an outbox that a migration has broken, and throws a mistake in the config. */
export async function examineOutbox(
  database: Database,
  config: OutboxConfig,
  known: CapturedOutboxes | undefined,
): Promise<ExaminedOutbox> {
  try {
    return { source: await describeOutbox(database, config) };
  } catch (error) {
    if (!isTableFailure(error) || knownOutbox(known, config)?.definition !== definitionOf(config)) throw error;
    return { failure: error };
  }
}

export function capturedOutboxes(
  sources: readonly SourceOutbox[],
  failed: ReadonlyMap<OutboxConfig, EvertError>,
  known: CapturedOutboxes | undefined,
): CapturedOutboxes | undefined {
  const entries = sources.map(({ config, oid, payload, route }): [string, CapturedOutbox] => {
    const origins = [...new Set([oid, ...(knownOutbox(known, config)?.origins ?? [])])].slice(0, ORIGINS_MAX);
    return [config.name, { definition: definitionOf(config), origins, payload, route }];
  });
  for (const [{ name }, error] of failed) entries.push([name, { ...known![name]!, failure: causeOf(error) }]);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
