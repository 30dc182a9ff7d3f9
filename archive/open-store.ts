// Opens the folder or the bucket that an archive's config names.
import type { ArchiveConfig } from '../config/config.ts';
import { FolderStore } from './folder-store.ts';
import type { ObjectStore } from './object-store.ts';

export async function openObjectStore({ bucket, to }: ArchiveConfig, signal?: AbortSignal): Promise<ObjectStore> {
  if (!bucket) return new FolderStore(to);
  // The S3 client takes a while to load, so only an archive in a bucket loads it.
  const { BucketStore } = await import('./bucket-store.ts');
  return new BucketStore(bucket, to, signal);
}

export async function withObjectStore<T>(
  archive: ArchiveConfig,
  signal: AbortSignal | undefined,
  work: (store: ObjectStore) => Promise<T>,
): Promise<T> {
  const store = await openObjectStore(archive, signal);
  return work(store).finally(() => store.close());
}
