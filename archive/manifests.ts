// An archive grows by segments. The manifest of each names its files, and the offsets that they cover.
import { assertFormat, EvertError } from '../base/errors.ts';
import { DAY_MS } from '../base/time.ts';
import type { ObjectStore } from './object-store.ts';

export const ARCHIVE_FORMAT = 1;
export const MANIFESTS = '_evert/manifests';

export interface FileEntry {
  readonly key: string;
  readonly records: number;
  /** The least and the greatest of its events' times. */
  readonly firstMs: number;
  readonly lastMs: number;
  /** A digest of the events' schema. It is undefined if the file's records could not be read as events. */
  readonly schema?: string;
  readonly crc32c: number;
}

export interface Manifest {
  readonly version: typeof ARCHIVE_FORMAT;
  /** This id is made once, for the life of the archive. */
  readonly archiveId: string;
  readonly topic: string;
  /** The first offset of each partition. Unless records were lost, it is the `until` of the segment before. */
  readonly from: readonly number[];
  readonly until: readonly number[];
  readonly files: readonly FileEntry[];
}

/** What a manifest's name says, so that a reader need not open them all. */
export interface Segment {
  readonly name: string;
  /** Segments are numbered in a row, but a number is skipped where records were lost. */
  readonly number: number;
  /** The times of the segment's events lie between these two midnights. */
  readonly fromMs: number;
  readonly untilMs: number;
}

export function numberText(number: number): string {
  return String(number).padStart(12, '0');
}

export function manifestName(number: number, { files }: Manifest): string {
  const days = files.map(({ firstMs }) => Math.floor(firstMs / DAY_MS));
  const span = days.length > 0 ? [Math.min(...days), Math.max(...days) + 1] : [0, 0];
  return `${numberText(number)}-${span.join('-')}.json`;
}

export async function listSegments(store: ObjectStore): Promise<Segment[]> {
  return (await store.list(MANIFESTS)).flatMap((name) => {
    const [, number, from, until] = /^(\d{12})-(\d+)-(\d+)\.json$/.exec(name) ?? [];
    if (!number) return [];
    return { name, number: Number(number), fromMs: Number(from) * DAY_MS, untilMs: Number(until) * DAY_MS };
  });
}

export function damagedFile(to: string, key: string): EvertError {
  return new EvertError('ARCHIVE_REFUSED', `${to}/${key} has been changed or damaged`, 'Restore it from a backup.');
}

/** `to` is the archive's folder or URL, which messages name. */
export async function readManifest(store: ObjectStore, to: string, key: string): Promise<Manifest | undefined> {
  const bytes = await store.get(key);
  if (!bytes) return undefined;
  let manifest: Manifest | null;
  try {
    manifest = JSON.parse(bytes.toString());
  } catch {
    manifest = null;
  }
  if (manifest?.version === undefined) throw damagedFile(to, key);
  assertFormat(`${to}/${key}`, manifest.version, ARCHIVE_FORMAT);
  // A key becomes a path, and must stay within the archive.
  if (!manifest.files?.every((file) => /^(_unreadable\/)?date=[\d+-]+\/[\d-]+\.avro$/.test(file.key)))
    throw damagedFile(to, key);
  return manifest;
}
