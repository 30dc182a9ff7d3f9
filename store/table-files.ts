// Opens a table's LevelDB, and empties it when it cannot be trusted. The compacted topic is its backup.
import { rm } from 'node:fs/promises';
import type { ClassicLevel } from 'classic-level';
import { areFilesIntact } from './file-checksums.ts';

export type Level = ClassicLevel<Buffer, Buffer>;

const TABLE_FORMAT = 1;
const DAMAGED = 'its files are damaged';

/** Written in the same batch as the rows that it describes. */
export interface Checkpoint {
  readonly format: number;
  /** Counts the writes. */
  readonly number: number;
  /** Names the log and the fields that the rows came from. */
  readonly source: string;
  /** By partition, the offset of the next change. */
  readonly offsets: Readonly<Record<number, number>>;
  /** No tombstone that the table still needs is older than this. */
  readonly syncedAtMs: number;
  readonly prunedAtMs: number;
  /** Some rows below the offsets were still only in the cache. */
  readonly isPartial?: boolean;
}

export interface FileOptions {
  readonly directory: string;
  /** A store that was filled from another source is emptied. */
  readonly source: string;
  /** How long the topic keeps a tombstone, and where its partitions end. */
  readonly tombstoneMs: number;
  readonly ends: readonly number[];
  /** Keys and values are texts. */
  readonly hasTexts?: boolean;
  onDiscard(reason: string): void;
}

// Uncompressed blocks are read straight from the mapped file, and our own cache holds the hot rows.
const OPTIONS = { keyEncoding: 'buffer', valueEncoding: 'buffer', compression: false, cacheSize: 2 ** 18 } as const;

/** Each write deletes the checkpoint before it. LevelDB skips a damaged write in silence, and that then leaves two. */
export function checkpointKey({ number }: Checkpoint): Buffer {
  return Buffer.from(`c${number}`);
}

export function isDamage(error: unknown): boolean {
  const { code, cause } = error as { code?: string; cause?: { code?: string } };
  return (cause?.code ?? code) === 'LEVEL_CORRUPTION';
}

function whyUnusable(checkpoint: Checkpoint, { source, tombstoneMs, ends }: FileOptions): string | undefined {
  if (checkpoint.format !== TABLE_FORMAT) return 'another release wrote it';
  if (checkpoint.source !== source) return 'it holds other fields, or the rows of another log';
  if (checkpoint.isPartial) return 'its last restore was cut short';
  if (ends.some((end, partition) => (checkpoint.offsets[partition] ?? 0) > end)) return 'it is ahead of its topic';
  if (Date.now() - checkpoint.syncedAtMs > tombstoneMs) return 'it is so far behind that it may have missed a delete';
  return undefined;
}

/** The checkpoint, or why there is none to trust. */
async function readCheckpoint(level: Level, options: FileOptions): Promise<Checkpoint | string> {
  await level.open();
  const [stored, second] = await level.values({ gte: Buffer.from('c'), lt: Buffer.from('d'), limit: 2 }).all();
  if (second || (!stored && (await level.keys({ limit: 1 }).all()).length > 0)) return DAMAGED;
  const empty = {
    format: TABLE_FORMAT,
    number: 0,
    source: options.source,
    offsets: {},
    syncedAtMs: Date.now(),
    prunedAtMs: 0,
  };
  const checkpoint: Checkpoint = stored ? JSON.parse(stored.toString()) : empty;
  return whyUnusable(checkpoint, options) ?? checkpoint;
}

export async function openTableFiles(options: FileOptions): Promise<{ level: Level; checkpoint: Checkpoint }> {
  const { directory } = options;
  let found: Checkpoint | string = DAMAGED;
  if (await areFilesIntact(directory)) {
    const { ClassicLevel } = await import('classic-level');
    const level: Level = new ClassicLevel(directory, {
      ...OPTIONS,
      ...(options.hasTexts && { keyEncoding: 'utf8', valueEncoding: 'utf8' }),
    });
    found = await readCheckpoint(level, options).catch((error: Error) => {
      // LevelDB reports a file that is missing as an error of input and output.
      if (isDamage(error) || error instanceof SyntaxError || /No such file/.test(String(error.cause))) return DAMAGED;
      throw error.cause ?? error;
    });
    if (typeof found !== 'string') return { level, checkpoint: found };
    await level.close();
  }
  options.onDiscard(found);
  await rm(directory, { recursive: true });
  return openTableFiles(options);
}
