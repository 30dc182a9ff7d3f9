// An archive's entry.
import { resolve } from 'node:path';
import { z } from 'zod';
import type { Config, SourceConfig } from './config.ts';
import type { Place } from './place.ts';
import { section } from './values.ts';

export const archiveSection = section({ from: z.string().min(1), to: z.string().min(1) });

export interface ArchiveConfig {
  readonly kind: 'archive';
  readonly name: string;
  readonly place: Place;
  readonly from: SourceConfig;
  readonly folder: string;
}

export function addArchive(config: Config, name: string, entry: z.output<typeof archiveSection>, place: Place): void {
  const from = config.sources.get(entry.from, place.at('from'));
  config.archives.add({ kind: 'archive', name, place, from, folder: resolve(place.file.directory, entry.to) });
}
