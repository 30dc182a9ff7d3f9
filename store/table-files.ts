// Opens a partition's LevelDB, and empties it when it cannot be trusted. The compacted topic is its backup.
import { rm } from 'node:fs/promises';
import { ClassicLevel } from 'classic-level';
import { TOMBSTONE_MS } from '../log/cuts.ts';

export type Level = ClassicLevel<Buffer, Buffer>;

const TABLE_FORMAT = 1;
export const CHECKPOINT_KEY = Buffer.from('c');

/** Written in the same batch as the rows that it describes. */
export interface Checkpoint {
  readonly format: number;
  /** Names the log and the fields that the rows came from. */
  readonly source: string;
  readonly offset: number;
  /** No tombstone that the table still needs is older than this. */
  readonly syncedAtMs: number;
}

// Uncompressed blocks are read straight from the mapped file, and our own cache holds the hot rows.
const OPTIONS = { keyEncoding: 'buffer', valueEncoding: 'buffer', compression: false, cacheSize: 2 ** 18 } as const;

function whyUnusable(checkpoint: Checkpoint, source: string): string | undefined {
  if (checkpoint.format !== TABLE_FORMAT) return 'another release wrote it';
  if (checkpoint.source !== source) return 'it holds other fields, or the rows of another log';
  if (Date.now() - checkpoint.syncedAtMs > TOMBSTONE_MS) return 'it is so far behind that it may have missed a delete';
  return undefined;
}

export async function openTableFiles(
  directory: string,
  source: string,
  onDiscard: (reason: string) => void,
): Promise<{ level: Level; checkpoint: Checkpoint }> {
  const level: Level = new ClassicLevel(directory, OPTIONS);
  let reason: string | undefined;
  try {
    await level.open();
    const stored = level.getSync(CHECKPOINT_KEY);
    const empty: Checkpoint = { format: TABLE_FORMAT, source, offset: 0, syncedAtMs: Date.now() };
    const checkpoint: Checkpoint = stored ? JSON.parse(stored.toString()) : empty;
    reason = whyUnusable(checkpoint, source);
    if (reason === undefined) return { level, checkpoint };
  } catch (error) {
    const { code, cause } = error as { code?: string; cause?: { code?: string } };
    if ((cause?.code ?? code) !== 'LEVEL_CORRUPTION') throw cause ?? error;
    reason = 'its files are damaged';
  }
  await level.close();
  onDiscard(reason);
  await rm(directory, { recursive: true });
  return openTableFiles(directory, source, onDiscard);
}
